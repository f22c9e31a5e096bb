package objects

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestAnAnswerThatStallsOrBreaksIsAnErrorAndNoEnd(t *testing.T) {
	defer func(was time.Duration) { stall = was }(stall)
	stall = 50 * time.Millisecond
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	for _, stalls := range []bool{true, false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "<")
			w.(http.Flusher).Flush()
			if stalls {
				<-r.Context().Done()
			}
		}))
		defer server.Close()
		store, err := At("s3://",
			map[string]string{"s3.endpoint": server.URL, "s3.access-key-id": "tester", "s3.secret-access-key": "for-tests"})
		if err != nil {
			t.Fatal(err)
		}
		_, openErr := store.Open("s3://b/k")
		for _, err := range []error{openErr, store.List("s3://b/", func(Object) error { return nil })} {
			if err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("the error is %v", err)
			}
		}
	}
}
