package fileio_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/sourcetest"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/io/fileio"
)

func TestAGrowingFileIsASource(t *testing.T) {
	sourcetest.Run(t, func(t *testing.T, o source.Options) sourcetest.Subject {
		file, err := os.Create(filepath.Join(t.TempDir(), "app.log"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		return sourcetest.OfKind(fileio.Kind(), file.Name(), o, func(records ...string) {
			if _, err := file.WriteString(strings.Join(records, "\n") + "\n"); err != nil {
				t.Fatal(err)
			}
		})
	})
}
