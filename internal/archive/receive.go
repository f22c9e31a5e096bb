package archive

import (
	"bytes"
	"io"

	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/schemas/batch"
)

// Copy cuts an input into records and appends them, until the input ends.
// It returns an offset beyond those of its records.
func (w *Writer) Copy(input io.Reader, options framing.Options) (end int64, err error) {
	decoded, err := framing.Decode(input, options.Framing)
	if err != nil {
		return 0, err
	}
	defer decoded.Close()
	input = decoded
	if options.Framing == framing.Auto {
		sample, isAll, err := framing.Sample(decoded, options.Live, nil)
		if err != nil {
			return 0, err
		}
		if options.Framing, err = framing.Sniff(sample, isAll); err != nil {
			return 0, err
		}
		if input = bytes.NewReader(sample); !isAll {
			input = io.MultiReader(input, decoded)
		}
	}
	reader := framing.NewReader(input, options)
	defer reader.Close()
	var records batch.Records
	for done := false; !done; records.Next() {
		if done, err = reader.Fill(&records); err != nil {
			return 0, err
		}
		if err := w.Append(&records); err != nil {
			return 0, err
		}
	}
	return reader.End + 1, nil
}
