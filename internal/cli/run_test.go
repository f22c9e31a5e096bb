package cli_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/cli"
	"github.com/sluice/sluice/internal/ops/status"
)

// deploy writes the contract of a stream that reads NAME.jsonl into shop.NAME.
func deploy(s *harness.Fixture, file, name, body string) {
	s.Must(os.MkdirAll(s.Path("streams"), 0o750))
	s.Write("streams/"+file,
		fmt.Sprintf("name: %s\nsource: ../%[1]s.jsonl\ntables: {facts: shop.%[1]s, dead_letters: shop.dlq}\n%s", name, body))
}

func startRun(s *harness.Fixture) *harness.Process {
	args := slices.Concat([]string{"run", s.Path("streams"), "--commit-every", "100ms", "--metrics", "127.0.0.1:0"}, s.Deployment)
	return s.Launch(exec.CommandContext(s.Context(), os.Args[0], args...))
}

// reloads has a run look at its contracts now, and waits for a line of its log.
func reloads(s *harness.Fixture, p *harness.Process, text string) {
	s.Helper()
	before := len(p.Said.String())
	s.Must(p.Process.Signal(syscall.SIGHUP))
	s.Eventually("the log says "+text, func() bool { return strings.Contains(p.Said.String()[before:], text) })
}

func statusOf(s *harness.Fixture, code int) (streams []status.Stream) {
	s.Helper()
	var out, errs harness.Output
	args := append([]string{"status", s.Path("streams"), "--json", "--retry-for", "0s"}, s.Deployment...)
	if got := cli.Run(s.Context(), args, cli.Env{Stdout: &out, Stderr: &errs}); got != code {
		s.Fatalf("status: exit %d\n%s", got, &errs)
	}
	s.Must(json.Unmarshal([]byte(out.String()), &struct{ Streams *[]status.Stream }{&streams}))
	return streams
}

func TestRunFollowsAFolderAsItsContractsChange(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("a.jsonl", harness.Orders(0, 10))
	s.Write("b.jsonl", harness.Orders(0, 10))
	deploy(s, "a.yaml", "a", "fields: {order_id: long}")
	p := startRun(s)
	s.AwaitText(&p.Said, "facts=10 dead_letters=0 skipped=0 stream=a")

	deploy(s, "b.yml", "b", "fields: {user_id: string}")
	s.AwaitText(&p.Said, "facts=9 dead_letters=1 skipped=0 stream=b") // without a signal
	for body, why := range map[string]string{
		"fields: [oops": "a.yaml:", "fields: {order_id: string}": "cannot change it to string",
		"fields: {order_id: long}\nrules: {r: x > 1}": "unknown name",
	} {
		deploy(s, "a.yaml", "a", body)
		reloads(s, p, why)
	}
	s.Append("a.jsonl", harness.Orders(10, 15))
	s.AwaitText(&p.Said, "facts=5 dead_letters=0 skipped=0 stream=a")
	s.AwaitRoute(p, "/metrics", `a.yaml"} 0`, `b.yml"} 1`, `sluice_facts_total{stream="a"} 15`, `sluice_facts_total{stream="b"} 9`)

	deploy(s, "a.yaml", "a", "fields: {order_id: long, total: double}")
	reloads(s, p, "add the column total")
	deploy(s, "twin.yaml", "b", "fields: {order_id: long}")
	reloads(s, p, "names the stream b too")
	s.Must(os.Remove(s.Path("streams/twin.yaml")))
	s.Must(os.Rename(s.Path("streams/b.yml"), s.Path("b.yml")))
	reloads(s, p, "no longer followed contract="+s.Path("streams/b.yml"))
	s.Append("b.jsonl", harness.Orders(10, 20))
	s.Append("a.jsonl", harness.Orders(15, 20))
	s.Stops(p, "a: 20 events = 20 facts")

	s.Must(os.Rename(s.Path("b.yml"), s.Path("streams/b.yml")))
	streams := statusOf(s, 0)
	if a := streams[0]; a.Facts != 20 || len(a.Lag) > 0 || a.CompleteThrough == nil || a.Tables[0].Rows != 20 {
		t.Errorf("a has the status %+v", a)
	}
	if b := streams[1]; b.Facts != 9 || b.Open != 1 || b.Lag[0].Amount != int64(len(harness.Orders(10, 20))) ||
		b.CompleteThrough.After(*streams[0].CompleteThrough) {
		t.Errorf("b has the status %+v", b)
	}
	deploy(s, "a.yaml", "a", "fields: {order_id: string}")
	if a := statusOf(s, 2)[0]; a.Error == "" || a.Facts != 20 {
		t.Errorf("a contract that does not fit its table has the status %+v", a)
	}
	deploy(s, "a.yaml", "a", "fields: [oops")
	if streams := statusOf(s, 2); streams[0].Error == "" || streams[1].Facts != 9 {
		t.Errorf("beside a broken contract, the status is %+v", streams)
	}
}

func TestASourceThatIsDownHoldsUpNoOtherStream(t *testing.T) {
	s := harness.NewFixture(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0") // it never answers
	s.Must(err)
	defer silent.Close()
	deploy(s, "up.yaml", "up", "fields: {order_id: long}")
	for n := range 8 {
		s.Write(fmt.Sprintf("streams/down%d.yaml", n), fmt.Sprintf(
			"name: down%d\nsource: kafka://%s/t\ntables: {facts: shop.down, dead_letters: shop.dlq}\nfields: {n: long}", n, silent.Addr()))
	}
	s.Write("up.jsonl", harness.Orders(0, 10))
	s.AwaitText(&startRun(s).Said, "facts=10 dead_letters=0 skipped=0 stream=up")
}

func TestNoSenderIsRefusedWhileItsContractIsReloaded(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("facts.jsonl", "")
	const listens = "listen: {address: '127.0.0.1:0'}\n"
	deploy(s, "c.yaml", "facts", listens+"fields: {order_id: long}")
	p := startRun(s)
	endpoint := s.EndpointOf(p)
	deploy(s, "c.yaml", "facts", listens+"fields: {order_id: long, total: double}")
	s.Must(p.Process.Signal(syscall.SIGHUP))
	sent := 0
	for ; strings.Count(p.Said.String(), "Listening at") < 2; sent++ {
		if code := endpoint.Ask(http.MethodPost, "/", harness.Order(sent), "Connection",
			[]string{"close", "keep-alive"}[sent%3%2]); code != http.StatusOK {
			t.Fatalf("request %d got %d\n%s", sent, code, &p.Said)
		}
	}
	s.Stops(p, fmt.Sprintf("= %s facts", humanize.Comma(int64(sent))))
	if rows := len(s.Lines("facts")); rows != sent {
		t.Errorf("%d rows of %d events", rows, sent)
	}
}

func TestAStreamThatIsRenamedKeepsItsPort(t *testing.T) {
	s := harness.NewFixture(t)
	const body = "listen: {address: '127.0.0.1:0'}\nfields: {order_id: long}"
	s.Write("old.jsonl", "")
	s.Write("new.jsonl", "")
	deploy(s, "c.yaml", "old", body)
	p := startRun(s)
	endpoint := s.EndpointOf(p)
	deploy(s, "c.yaml", "new", body)
	reloads(s, p, "Listening at")
	s.PostsOrders(endpoint, 0, 3, http.StatusOK, "Connection", "close")
	s.Must(os.Rename(s.Path("streams/c.yaml"), s.Path("streams/d.yaml")))
	reloads(s, p, "Listening at")
	if strings.Contains(p.Said.String(), "cannot run") {
		t.Errorf("a renamed file was in its own way:\n%s", &p.Said)
	}
	s.Stops(p, "new: 3 events")
}
