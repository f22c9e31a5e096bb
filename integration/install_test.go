//go:build integration

package integration

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

// in runs a program in a folder, with more variables.
func in(s *harness.Fixture, folder string, env []string, program string, args ...string) string {
	s.Helper()
	command := exec.CommandContext(s.Context(), program, args...)
	command.Dir, command.Env = folder, append(os.Environ(), env...)
	return outputOf(s, command)
}

func runsTheMainJob(s *harness.Fixture, program, folder string) {
	s.Helper()
	if said := in(s, folder, nil, "examples/demo.sh", program,
		s.Path("warehouse")); !strings.Contains(said, "14 events = 12 facts + 2 open dead letters") {
		s.Error(said)
	}
}

func TestWithMakeDistAnArchiveRunsByItself(t *testing.T) {
	s := harness.NewFixture(t)
	// Without -trimpath it needs no second build of all its dependencies.
	in(s, "..", nil, "make", "dist", "DIST="+s.Dir, "DISTFLAGS=", "VERSION=v9.9.9", "PLATFORMS=linux/"+runtime.GOARCH)
	name := "sluice_v9.9.9_linux_" + runtime.GOARCH
	in(s, s.Dir, nil, "sha256sum", "--check", "SHA256SUMS")
	in(s, s.Dir, nil, "tar", "-xzf", name+".tar.gz")
	binary, err := elf.Open(s.Path(name + "/sluice"))
	s.Must(err)
	defer binary.Close()
	if version := in(s, s.Path(name), nil, "./sluice", "--version"); binary.Section(".interp") != nil || version != "sluice v9.9.9\n" {
		t.Errorf("it is not static, or says %q", version)
	}
	runsTheMainJob(s, "./sluice", s.Path(name))
}

// asPublished makes a git repository of the working tree, and returns the variables under which Go finds the module there.
func asPublished(s *harness.Fixture) (env []string, commit string) {
	root, err := filepath.Abs("..")
	s.Must(err)
	env = []string{
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	in(s, s.Dir, nil, "git", "init", "--quiet", "--bare", "published")
	git := []string{"--git-dir", s.Path("published"), "--work-tree", root}
	in(s, root, env, "git", append(git, "add", "--all")...)
	in(s, root, env, "git", append(git, "commit", "--quiet", "--message", "all")...)
	name := strings.TrimSuffix(module, "/")
	return []string{"GOPRIVATE=" + name, "GOSUMDB=off", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" +
			s.Path("published") + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + name, "GIT_ALLOW_PROTOCOL=file"},
		strings.TrimSpace(in(s, root, env, "git", append(git, "rev-parse", "HEAD")...))
}

func TestWithGoInstallTheCommandAndTheLibraryWorkOutsideTheCheckout(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(2)
	env, commit := asPublished(s)
	in(s, s.Dir, append(env, "GOBIN="+s.Dir), "go", "install", module+"cmd/sluice@"+commit)
	s.Must(os.CopyFS(s.Path("examples"), os.DirFS("../examples")))
	runsTheMainJob(s, "./sluice", s.Dir)

	page, err := os.ReadFile("../docs/guides/library.md")
	s.Must(err)
	s.Write("own/main.go", regexp.MustCompile("(?s)```go\n(.*?)```").FindStringSubmatch(string(page))[1])
	s.Write("own/orders.yaml", read(s, "c.yaml"))
	topic.SendOrders(0, 20)
	for _, args := range [][]string{{"mod", "init", "example.com/own"}, {
		"get", strings.TrimSuffix(module, "/") + "@" + commit,
	}, {"run", "-mod=mod", ".", "--runner", "direct", topic.URL}} {
		in(s, s.Path("own"), env, "go", args...)
	}
	s.UseWarehouse("own/warehouse")
	s.HoldsOrders(20, false)
}
