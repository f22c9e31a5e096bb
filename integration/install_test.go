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
)

// in runs a program in a folder, with more variables.
func (s *stream) in(folder string, env []string, program string, args ...string) string {
	s.Helper()
	command := exec.CommandContext(s.Context(), program, args...)
	command.Dir, command.Env = folder, append(os.Environ(), env...)
	return s.output(command)
}

func (s *stream) runsTheMainJob(program, folder string) {
	s.Helper()
	if said := s.in(folder, nil, "examples/demo.sh", program, s.path("warehouse")); !strings.Contains(said, "14 events = 12 facts + 2 open dead letters") {
		s.Error(said)
	}
}

func TestWithMakeDistAnArchiveRunsByItself(t *testing.T) {
	s := newStream(t)
	// Without -trimpath it needs no second build of all its dependencies.
	s.in("..", nil, "make", "dist", "DIST="+s.dir, "DISTFLAGS=", "VERSION=v9.9.9", "PLATFORMS=linux/"+runtime.GOARCH)
	name := "sluice_v9.9.9_linux_" + runtime.GOARCH
	s.in(s.dir, nil, "sha256sum", "--check", "SHA256SUMS")
	s.in(s.dir, nil, "tar", "-xzf", name+".tar.gz")
	binary, err := elf.Open(s.path(name + "/sluice"))
	s.must(err)
	defer binary.Close()
	if version := s.in(s.path(name), nil, "./sluice", "--version"); binary.Section(".interp") != nil || version != "sluice v9.9.9\n" {
		t.Errorf("it is not static, or says %q", version)
	}
	s.runsTheMainJob("./sluice", s.path(name))
}

// asPublished makes a git repository of the working tree, and returns the variables under which Go finds the module there.
func (s *stream) asPublished() (env []string, commit string) {
	root, err := filepath.Abs("..")
	s.must(err)
	env = []string{"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com"}
	s.in(s.dir, nil, "git", "init", "--quiet", "--bare", "published")
	git := []string{"--git-dir", s.path("published"), "--work-tree", root}
	s.in(root, env, "git", append(git, "add", "--all")...)
	s.in(root, env, "git", append(git, "commit", "--quiet", "--message", "all")...)
	name := strings.TrimSuffix(module, "/")
	return []string{"GOPRIVATE=" + name, "GOSUMDB=off", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + s.path("published") + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + name, "GIT_ALLOW_PROTOCOL=file"},
		strings.TrimSpace(s.in(root, env, "git", append(git, "rev-parse", "HEAD")...))
}

func TestWithGoInstallTheCommandAndTheLibraryWorkOutsideTheCheckout(t *testing.T) {
	s, topic := newStream(t), fakeBroker(t).topic(2)
	env, commit := s.asPublished()
	s.in(s.dir, append(env, "GOBIN="+s.dir), "go", "install", module+"cmd/sluice@"+commit)
	s.must(os.CopyFS(s.path("examples"), os.DirFS("../examples")))
	s.runsTheMainJob("./sluice", s.dir)

	page, err := os.ReadFile("../docs/library.md")
	s.must(err)
	s.write("own/main.go", regexp.MustCompile("(?s)```go\n(.*?)```").FindStringSubmatch(string(page))[1])
	s.write("own/orders.yaml", s.read("c.yaml"))
	topic.sendOrders(0, 20)
	for _, args := range [][]string{{"mod", "init", "example.com/own"}, {"get", strings.TrimSuffix(module, "/") + "@" + commit}, {"run", "-mod=mod", ".", "--runner", "direct", topic.url}} {
		s.in(s.path("own"), env, "go", args...)
	}
	s.useWarehouse("own/warehouse")
	s.holdsOrders(20, false)
}
