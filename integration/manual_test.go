package integration

import (
	"cmp"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(yaml|console)\n(.*?)```")
	link      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
)

// reader follows pages of the manual in a scratch folder.
type reader struct {
	*harness.Fixture
	// addresses puts the test's own servers in the place of the pages'.
	addresses *strings.Replacer
}

func TestTheStartAndTheGuidesDoWhatTheySay(t *testing.T) {
	guides, err := filepath.Glob("../docs/guides/*.md")
	if err != nil || len(guides) == 0 {
		t.Fatal("found no guide", err)
	}
	for _, guide := range append(guides, "../docs/from-snowplow.md") {
		t.Run(path.Base(guide), func(t *testing.T) {
			r := newReader(t)
			page := r.page(guide)
			if _, err := exec.LookPath("curl"); err != nil && strings.Contains(page, "$ curl") {
				t.Skip("this guide needs curl")
			}
			r.follow(r.page("../docs/start.md"))
			if !strings.Contains(page, "goes on from the [start]") {
				r.Must(os.RemoveAll(r.Path("warehouse")))
			}
			r.follow(page)
		})
	}
}

func newReader(t *testing.T) *reader {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	s.Must(os.CopyFS(s.Path("examples"), os.DirFS("../examples")))
	topic.Send(slices.Collect(strings.Lines(read(s, "examples/orders/events.jsonl")))...)
	program, err := os.Executable()
	s.Must(err)
	s.Must(os.Symlink(program, s.Path("sluice")))
	s.Env = []string{"PATH=" + s.Dir + ":" + os.Getenv("PATH")}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.Must(free.Close())
	return &reader{s, strings.NewReplacer("kafka://localhost:9092/orders", topic.URL, "127.0.0.1:8081", free.Addr().String())}
}

func (r *reader) page(name string) string {
	text, err := os.ReadFile(name)
	r.Must(err)
	return r.addresses.Replace(string(text))
}

// follow saves each YAML block under the name in its first line, and runs each command of a console block.
func (r *reader) follow(page string) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == "yaml" {
			name, _, _ := strings.Cut(block[2], "\n")
			name = strings.TrimPrefix(name, "# ")
			r.Must(os.MkdirAll(filepath.Dir(r.Path(name)), 0o750))
			r.Write(name, block[2])
			continue
		}
		for _, step := range strings.Split("\n"+block[2], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(step, "\n")
			r.enter(command, strings.TrimSuffix(shown, "\n"))
		}
	}
}

// enter runs a command, whose output must be what the page shows. Three dots stand for any text.
func (r *reader) enter(command, shown string) {
	pattern := strings.NewReplacer("\n"+`\.\.\.`, ".*", `\.\.\.`, ".*").Replace(regexp.QuoteMeta(shown))
	want := regexp.MustCompile(`(?s)^` + pattern + `\n?$`)
	command, isFollower := strings.CutSuffix(command, " &")
	shell := exec.CommandContext(r.Context(), "sh", "-c", "exec env "+command)
	shell.Dir = r.Dir
	p := r.Launch(shell)
	if isFollower {
		r.Eventually(command+" to print "+shown, func() bool { return want.MatchString(p.Said.String()) })
		return
	}
	<-p.Done
	if endsInError := strings.Contains(shown, "sluice: "); !want.MatchString(p.Said.String()) || p.ProcessState.Success() == endsInError {
		r.Fatalf("%s ended with %v, and printed\n%s\nThe page shows\n%s", command, p.ProcessState, &p.Said, shown)
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	s, checked := &harness.Fixture{T: t, Dir: ".."}, 0
	for _, pattern := range []string{"*.md", "*/*.md", "docs/*/*.md"} {
		pages, err := fs.Glob(os.DirFS(s.Dir), pattern)
		s.Must(err)
		for _, page := range pages {
			for _, to := range link.FindAllStringSubmatch(read(s, page), -1) {
				checked++
				target := path.Join(path.Dir(page), cmp.Or(to[1], path.Base(page)))
				if _, err := os.Stat(s.Path(target)); err != nil || to[2] != "" && !slices.Contains(anchors(read(s, target)), to[2]) {
					t.Errorf("%s has the dead link %s", page, to[0])
				}
			}
		}
	}
	if checked == 0 {
		t.Error("found no link")
	}
}

func anchors(page string) (all []string) {
	for _, title := range heading.FindAllStringSubmatch(page, -1) {
		all = append(all, strings.NewReplacer(" ", "-", ",", "", "`", "").Replace(strings.ToLower(title[1])))
	}
	return all
}
