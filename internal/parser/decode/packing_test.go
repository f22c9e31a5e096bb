package decode

import (
	"bytes"
	"compress/gzip"
	"errors"
	"testing"
)

func TestARecordInflatesOnlyWithinItsLimit(t *testing.T) {
	const text = `{"order_id":"o-1001","user_id":"u-17"}`
	var record bytes.Buffer
	w := gzip.NewWriter(&record)
	if _, err := w.Write([]byte(text)); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	if got, problem := (&Inflater{MaxBytes: 100}).Inflate(record.Bytes()); string(got) != text || problem != nil {
		t.Errorf("got %q, %v", got, problem)
	}
	if _, problem := (&Inflater{MaxBytes: 10}).Inflate(record.Bytes()); problem == nil {
		t.Error("a record over the limit was inflated")
	}
}
