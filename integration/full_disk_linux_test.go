//go:build integration

package integration

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

const (
	inNamespace          = "TEST_MAY_MOUNT"
	diskBytes, pageBytes = 64 << 20, 4096
)

// disk is a small file system that holds a warehouse.
type disk struct{ *harness.Fixture }

// newDisk returns false once it has run the test again, in namespaces where that may mount one without privileges.
func newDisk(t *testing.T) (d disk, ok bool) {
	if os.Getenv(inNamespace) == "" {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		again.Env, again.SysProcAttr = append(os.Environ(), inNamespace+"=1"), &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		said, err := again.CombinedOutput()
		t.Logf("%s", said)
		if again.ProcessState == nil {
			t.Fatalf("this test needs user namespaces: %v", err)
		} else if err != nil {
			t.Fatal(err)
		}
		return d, false
	}
	d = disk{harness.NewFixture(t)}
	d.Must(os.Mkdir(d.Path("disk"), 0o777))
	d.Must(syscall.Mount("disk", d.Path("disk"), "tmpfs", 0, fmt.Sprint("size=", diskBytes)))
	t.Cleanup(func() { d.Must(syscall.Unmount(d.Path("disk"), syscall.MNT_DETACH)) })
	d.UseWarehouse("disk/warehouse")
	return d, true
}

// fill leaves room for so many pages.
func (d disk) fill(pages int) {
	if err := os.WriteFile(d.Path("disk/filler"), make([]byte, diskBytes+1), 0o666); !errors.Is(err, syscall.ENOSPC) {
		d.Fatalf("the disk did not fill up: %v", err)
	}
	info, err := os.Stat(d.Path("disk/filler"))
	d.Must(err)
	d.Must(os.Truncate(d.Path("disk/filler"), info.Size()-int64(pages)*pageBytes))
}

func (d disk) free() { d.Must(os.Remove(d.Path("disk/filler"))) }

// runsOutAtEachPage gives a command one page more each time, until that is enough. prepare comes before each try.
func (d disk) runsOutAtEachPage(prepare, check func(), command string, args ...string) {
	for pages := 0; ; pages++ {
		prepare()
		d.fill(pages)
		p := d.Start(command, append(args, "--retry-for", "1ms")...)
		<-p.Done
		d.free()
		if said := p.Said.String(); p.ProcessState.Success() && pages > 0 {
			d.Logf("%s ran out of room at %d points", command, pages)
			check()
			return
		} else if p.ProcessState.ExitCode() != 1 || !strings.Contains(said, "no space left") && !strings.Contains(said, "disk is full") {
			d.Errorf("with %d pages, %s gave %v:\n%s", pages, command, p.ProcessState, said)
		}
		d.Command(0, command, args...)
		check()
	}
}

func TestChaosOfAFullDisk(t *testing.T) {
	d, ok := newDisk(t)
	if !ok {
		return
	}
	in := d.Write("in", harness.Orders(0, 100))
	anew := func() { d.Must(os.RemoveAll(d.Path("disk/warehouse"))) }
	ingested := func() {
		anew()
		d.Ingest(90, 10, in)
	}
	holds := func(n int, recovered bool) func() {
		return func() {
			d.HoldsOrders(n, recovered)
			d.Balances()
		}
	}
	d.runsOutAtEachPage(anew, holds(100, false), "ingest", in)
	d.runsOutAtEachPage(ingested, holds(100, true), "replay", "--all", "--jq", harness.AddUser)
	d.runsOutAtEachPage(func() {
		ingested()
		d.Ingest(90, 10, d.Write("more", harness.Orders(100, 200)))
	}, holds(200, false), "maintain")
}

func TestChaosOfAFullDiskUnderAReceiver(t *testing.T) {
	d, ok := newDisk(t)
	if !ok {
		return
	}
	e, kept, refused := d.StartEndpoint("ingest", "--commit-every", "20ms"), 0, 0
	post := func() (isKept bool) {
		status := e.Ask("POST", "/", harness.Order(kept)) // a sender repeats what was refused
		if status != http.StatusOK && status != http.StatusServiceUnavailable {
			t.Fatalf("the answer is %d\n%s", status, &e.Said)
		} else if isKept = status == http.StatusOK; isKept {
			kept++
		} else {
			refused++
		}
		return isKept
	}
	for pages := range 60 {
		d.fill(pages)
		for post() {
		}
		d.free()
		d.Eventually("it takes events again", post)
	}
	t.Logf("%d were kept, and %d refused", kept, refused)
	e.Kill()
	d.Command(0, "ingest")
	d.HoldsOrders(kept, false)
	d.Balances()
}
