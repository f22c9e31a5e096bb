package display

import "testing"

func TestUsersTextStaysText(t *testing.T) {
	if got := Escape("é\x1b[2J\n\u202e\u009b\xff"); got != `é\u001b[2J\n\u202e\u009b\xff` {
		t.Errorf("escaped as %s", got)
	}
	if got := ShellWords("a.yaml", "it's $HOME", ""); got != `a.yaml 'it'\''s $HOME' ''` {
		t.Errorf("quoted as %s", got)
	}
}
