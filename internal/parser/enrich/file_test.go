package enrich

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/contract"
)

func TestAFileIsNotReadWhileItIsWritten(t *testing.T) {
	spec := &contract.Lookup{
		File: "t.csv", Match: []string{"sku"}, Key: []contract.Field{{Type: contract.String}},
		Fields: []contract.Field{{Name: "name", From: []contract.Path{{{Key: "name"}}}}},
	}
	spec.Local.Path = filepath.Join(t.TempDir(), spec.File)
	write := func(text string, age time.Duration) os.FileInfo {
		t.Helper()
		if err := os.WriteFile(spec.Local.Path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(spec.Local.Path, time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		info, _ := os.Stat(spec.Local.Path)
		return info
	}
	var f file
	has := func(want string) {
		t.Helper()
		f.lookedAt = time.Time{}
		read, err := f.current(spec, "a run")
		if err != nil {
			t.Fatal(err)
		}
		if got := string(read.find([]byte("b")).JSON); got != `{"sku":"b","name":"`+want+`"}` {
			t.Fatalf("the row is %q", got)
		}
	}
	write("sku,name\na,old\nb,old\n", time.Minute)
	has("old")
	half := write("sku,name\na,new\n", -stillFor/2)
	has("old")
	write("sku,name\na,new\nb,new\n", time.Minute)
	has("new")

	data, info, err := readStill(spec.Local.Path, half)
	if err != nil || int64(len(data)) != info.Size() || info.Size() == half.Size() {
		t.Fatalf("a file that grew meanwhile is read as %q (%v)", data, err)
	}
}
