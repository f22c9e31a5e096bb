package archiveio_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/sourcetest"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/io/archiveio"
)

func TestTheArchiveIsASource(t *testing.T) {
	sourcetest.Run(t, func(t *testing.T, o source.Options) sourcetest.Subject {
		a, err := o.Archive()
		if err != nil {
			t.Fatal(err)
		}
		writer := archive.NewWriter(a, "stdin", make(chan struct{}, 1))
		return sourcetest.Subject{
			Append: func(records ...string) {
				_, err := writer.Copy(strings.NewReader(strings.Join(records, "\n")+"\n"),
					framing.Options{Framing: framing.Lines, Limit: 1 << 20})
				if err := errors.Join(err, writer.Seal()); err != nil {
					t.Fatal(err)
				}
			},
			Open: func() (source.Source, error) { return archiveio.Open(a, nil, false, o), nil },
			Reread: func(of *ledger.State) ([]source.Reader, error) {
				return []source.Reader{archiveio.Reread(a, of, o)}, nil
			},
		}
	})
}
