package properties

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestVariablesWinOverAFileInAnyEncoding(t *testing.T) {
	t.Setenv("SLUICE_KAFKA_CLIENT_ID", "variable")
	const text = "\ufeffgroup.id = file \r\nclient.id=file\r\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text)
	for _, saved := range []string{text, wide} {
		file := filepath.Join(t.TempDir(), "client.properties")
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if p, err := Load(file); err != nil || p["group.id"] != "file" || p["client.id"] != "variable" {
			t.Errorf("got %q, %v", p, err)
		}
	}
}
