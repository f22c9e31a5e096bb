package harness

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/cli"
)

// AsSluice makes the test binary the sluice command, for tests that need a process to kill.
const AsSluice = "TEST_BINARY_IS_SLUICE"

func (s *Fixture) Args(command string, args []string) []string {
	return slices.Concat(strings.Fields(command), []string{s.Path("c.yaml")}, s.Deployment, args)
}

// Output is safe for the log lines that a command's goroutines write.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Command runs a command in this process, expects an exit code, and returns what it printed.
func (s *Fixture) Command(code int, command string, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, errs Output
	if got := cli.Run(s.Context(), s.Args(command, args),
		cli.Env{Stdin: strings.NewReader(s.Stdin), Stdout: &out, Stderr: &errs}); got != code {
		s.Fatalf("%s %q: exit %d, not %d\n%s%s", command, args, got, code, &out, &errs)
	}
	return out.String(), errs.String()
}

// Fails expects an exit code, and a message with some text in it.
func (s *Fixture) Fails(code int, text, command string, args ...string) {
	s.Helper()
	if _, said := s.Command(code, command, args...); !strings.Contains(said, text) || code == 2 && strings.Contains(said, "retrying") {
		s.Fatalf("%s %q said %q, and not at once %q", command, args, said, text)
	}
}

type Report struct {
	Events, Facts, Skipped, Duplicates, Selected, Recovered, Failed, Held int
	DeadLetters                                                           int `json:"dead_letters"`
	Rows                                                                  []json.RawMessage
}

func (s *Fixture) Report(command string, args ...string) (r Report) {
	s.Helper()
	stdout, _ := s.Command(0, command, append(args, "--json")...)
	s.Must(json.Unmarshal([]byte(stdout), &r))
	return r
}

func (s *Fixture) Ingest(facts, deadLetters int, args ...string) {
	s.Helper()
	if r := s.Report("ingest", args...); r.Facts != facts || r.DeadLetters != deadLetters || r.Events != facts+deadLetters+r.Skipped {
		s.Fatalf("ingest %q gave %+v, not %d facts and %d dead letters", args, r, facts, deadLetters)
	}
}

func (s *Fixture) Replay(recovered, failed int, args ...string) {
	s.Helper()
	if r := s.Report("replay", args...); r.Recovered != recovered || r.Failed != failed || r.Selected != recovered+failed {
		s.Fatalf("replay %q gave %+v, not %d recovered and %d failed", args, r, recovered, failed)
	}
}

// Process is sluice in a process of its own.
type Process struct {
	*exec.Cmd
	Said Output
	Done chan struct{}
}

func (s *Fixture) Start(command string, args ...string) *Process {
	s.Helper()
	return s.Launch(exec.CommandContext(s.Context(), os.Args[0], s.Args(command, args)...))
}

func (s *Fixture) Launch(command *exec.Cmd) *Process {
	s.Helper()
	p := &Process{Cmd: command, Done: make(chan struct{})}
	p.Env, p.Stdout, p.Stderr = slices.Concat(os.Environ(), s.Env, []string{AsSluice + "=1"}), &p.Said, &p.Said
	s.Must(p.Start())
	go func() {
		_ = p.Wait() // the exit code says it all
		close(p.Done)
	}()
	s.Cleanup(p.Kill)
	return p
}

func (p *Process) Kill() {
	_ = p.Process.Kill() // it may have ended
	<-p.Done
}

func (s *Fixture) Exits(p *Process, code int) {
	s.Helper()
	<-p.Done
	if p.ProcessState.ExitCode() != code {
		s.Fatalf("%q: %v, not exit %d\n%s", p.Args[1:], p.ProcessState, code, &p.Said)
	}
}

func (s *Fixture) Says(code int, texts []string, command string, args ...string) {
	s.Helper()
	stdout, stderr := s.Command(code, command, args...)
	for _, text := range texts {
		if !strings.Contains(stdout+stderr, text) {
			s.Fatalf("%s %q did not say %q:\n%s%s", command, args, text, stdout, stderr)
		}
	}
}

// Init saves the contract that init drafts, with its tables in the fixture's namespace, and returns it.
func (s *Fixture) Init(args ...string) string {
	s.Helper()
	var out, errs Output
	if code := cli.Run(s.Context(), append([]string{"init", "--name", s.Namespace}, args...),
		cli.Env{Stdout: &out, Stderr: &errs}); code != 0 {
		s.Fatalf("init %q: exit %d\n%s", args, code, &errs)
	}
	draft := strings.NewReplacer("events."+s.Namespace+"_dlq", s.Namespace+".dlq", "events."+s.Namespace, s.Namespace+".facts",
		".dead_letters", ".dlq").Replace(out.String())
	s.Write("c.yaml", draft)
	return draft
}
