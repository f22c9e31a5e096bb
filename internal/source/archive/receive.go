package archive

import (
	"bytes"
	"errors"
	"io"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source/framing"
)

// Copy cuts an input into records and appends them, until the input ends.
// It returns an offset beyond those of its records.
func (w *Writer) Copy(input io.Reader, options framing.Options) (end int64, err error) {
	w.mu.Lock()
	err = w.retry(w.prove) // before anything is taken from the input
	w.mu.Unlock()
	if err != nil {
		return 0, err
	}
	decoded, err := framing.Decode(input, options.Framing)
	if err != nil {
		return 0, err
	}
	defer decoded.Close()
	input, options.Decoded = decoded, decoded
	if options.Framing == framing.Auto {
		sample, isAll, err := framing.Sample(decoded, options.Live, nil)
		if err != nil {
			return 0, err
		}
		if options.Framing, err = framing.Sniff(sample, isAll); err != nil {
			return 0, err
		}
		input = bytes.NewReader(sample)
		if !isAll {
			input = io.MultiReader(input, decoded)
		}
	}
	read, err := options.ReadStart(input)
	if err != nil {
		return 0, err
	}
	input = io.MultiReader(bytes.NewReader(read), input)
	reader := framing.NewReader(input, options)
	defer reader.Close()
	var records batch.Records
	for done := false; !done; records.Next() {
		done, err = reader.Fill(&records)
		if err := errors.Join(err, w.Append(&records)); err != nil { // what came before an error cannot be read again
			return 0, err
		}
	}
	return reader.End + reader.Inflated + 1, nil
}
