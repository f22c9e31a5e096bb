package display

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAShellReadsEachWordAsItIs(t *testing.T) {
	words := []string{
		"", "plain", "=ls", "it's $HOME `id` !! * ~", ".total *= 2 # twice\n| .a = 1", "ends in a line break\n\n", "a\tb\r\n", `\n \\ %s`,
		"\x1b[2J", "é 😀 \u202e \u200b \U000e0041", "\xff\xfe", "\ufffd", "1\u00a0000",
	}
	line := ShellWords(words...)
	if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r != '\n' && isActive(r) }) {
		t.Errorf("%q is not safe to print", line)
	}
	for _, shell := range []string{"sh", "bash"} {
		out, err := exec.CommandContext(t.Context(), shell, "-c", `printf '%s\0' `+line).Output()
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); !slices.Equal(got, words) {
			t.Errorf("%s reads %q", shell, got)
		}
	}
}

func TestCharactersThatHideAreSpeltOut(t *testing.T) {
	if got := Escape("user\u200b_id\ufeff\U000e0041 👩\u200d🚀"); got != `user\u200b_id\ufeff\udb40\udc41 `+"👩\u200d🚀" {
		t.Errorf("escaped as %s", got)
	}
}
