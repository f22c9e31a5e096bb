package pipe

import (
	"io"
	"testing"
)

func TestAStopEndsAnIdlePipeAndKeepsWhatWasRead(t *testing.T) {
	out, in := io.Pipe()
	defer in.Close()
	stop := make(chan struct{})
	go func() {
		_, _ = in.Write([]byte("one\n"))
		close(stop)
	}()
	text, err := io.ReadAll(&stoppable{open: func() (io.Reader, error) { return out, nil }, stop: stop})
	if string(text) != "one\n" || err != nil {
		t.Errorf("read %q, %v", text, err)
	}
}
