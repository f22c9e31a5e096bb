package terminal

import (
	"testing"
	"time"
)

func TestUsersTextStaysText(t *testing.T) {
	if got := Escape("é\x1b[2J\n\u202e\u009b\xff"); got != `é\u001b[2J\n\u202e\u009b\xff` {
		t.Errorf("escaped as %s", got)
	}
	if got := ShellWords("a.yaml", "it's $HOME", ""); got != `a.yaml 'it'\''s $HOME' ''` {
		t.Errorf("quoted as %s", got)
	}
}

func TestProgressHasRateAndTimeLeft(t *testing.T) {
	const want = "██████░░░░░░░░░░░░░░░░░░  25%  3,000,000 records  1.5M/s  7s left"
	if got := progressLine(3_000_000, 250, 1000, 2*time.Second); got != want {
		t.Errorf("the line is %s", got)
	}
}
