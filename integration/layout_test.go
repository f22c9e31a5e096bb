package integration

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

const module = "github.com/sluice/sluice/"

// layers orders the code. A package imports only from its own folder and from layers after its own.
// Its folder is the longest here that holds it.
var layers = [][]string{
	{"cmd", "."},
	{"internal/cli"},
	{"internal/ops"},
	{"internal/driver"},
	{"pipelines", "runners"},
	{"transforms"},
	{"io"},
	{"internal/source", "internal/round"},
	{"internal/stream"},
	{"internal/parser"},
	{"internal/source/framing", "internal/stream/dedupe", "internal/round/progress"},
	{"schemas"},
	{"internal/lake", "internal/avro"},
	{"internal/batch"},
	{"internal/contract"},
	{"internal/base"},
}

func layerOf(path string) (rank int, folder string) {
	rank = -1
	for i, folders := range layers {
		for _, each := range folders {
			if (path == each || strings.HasPrefix(path, each+"/")) && len(each) > len(folder) {
				rank, folder = i, each
			}
		}
	}
	return rank, folder
}

func TestImportsPointOneWay(t *testing.T) {
	checked := 0
	err := fs.WalkDir(os.DirFS(".."), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (path == "integration" || path == "examples" || path == "build" || path == ".git") {
			return fs.SkipDir
		}
		if entry.IsDir() || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("..", path), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		rank, folder := layerOf(filepath.Dir(path))
		if rank < 0 {
			t.Errorf("%s is in no layer", path)
		}
		for _, spec := range file.Imports {
			if imported, isOurs := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); isOurs {
				checked++
				if otherRank, other := layerOf(imported); other != folder && otherRank <= rank || folder == "cmd" && otherRank != 1 {
					t.Errorf("%s must not import %s", path, imported)
				}
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

func TestTheDemoAddsUp(t *testing.T) {
	program, err := filepath.Abs(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	demo := exec.CommandContext(t.Context(), "examples/demo.sh", program, t.TempDir())
	demo.Dir, demo.Env = "..", append(os.Environ(), harness.AsSluice+"=1")
	said, err := demo.CombinedOutput()
	for _, want := range []string{
		"14 events = 12 facts + 2 open dead letters", "7 events = 3 facts + 3 open dead letters + 1 skipped",
		"3 events = 2 facts + 1 open dead letter", "Nothing new",
	} {
		if err != nil || !strings.Contains(string(said), want) {
			t.Fatalf("the demo (%v) did not say %q:\n%s", err, want, said)
		}
	}
}
