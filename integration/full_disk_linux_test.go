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
)

const (
	inNamespace          = "TEST_MAY_MOUNT"
	diskBytes, pageBytes = 64 << 20, 4096
)

// disk is a small file system that holds a warehouse.
type disk struct{ *fixture }

// newDisk returns false once it has run the test again, in namespaces where that may mount one without privileges.
func newDisk(t *testing.T) (d disk, ok bool) {
	if os.Getenv(inNamespace) == "" {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		again.Env, again.SysProcAttr = append(os.Environ(), inNamespace+"=1"), &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		said, err := again.CombinedOutput()
		if t.Logf("%s", said); again.ProcessState == nil {
			t.Fatalf("this test needs user namespaces: %v", err)
		} else if err != nil {
			t.Fatal(err)
		}
		return d, false
	}
	d = disk{newFixture(t)}
	d.must(os.Mkdir(d.path("disk"), 0o777))
	d.must(syscall.Mount("disk", d.path("disk"), "tmpfs", 0, fmt.Sprint("size=", diskBytes)))
	t.Cleanup(func() { d.must(syscall.Unmount(d.path("disk"), syscall.MNT_DETACH)) })
	d.useWarehouse("disk/warehouse")
	return d, true
}

// fill leaves room for so many pages.
func (d disk) fill(pages int) {
	if err := os.WriteFile(d.path("disk/filler"), make([]byte, diskBytes+1), 0o666); !errors.Is(err, syscall.ENOSPC) {
		d.Fatalf("the disk did not fill up: %v", err)
	}
	info, err := os.Stat(d.path("disk/filler"))
	d.must(err)
	d.must(os.Truncate(d.path("disk/filler"), info.Size()-int64(pages)*pageBytes))
}

func (d disk) free() { d.must(os.Remove(d.path("disk/filler"))) }

// runsOutAtEachPage gives a command one page more each time, until that is enough. prepare comes before each try.
func (d disk) runsOutAtEachPage(prepare, check func(), command string, args ...string) {
	for pages := 0; ; pages++ {
		prepare()
		d.fill(pages)
		p := d.start(command, append(args, "--retry-for", "1ms")...)
		<-p.done
		d.free()
		if said := p.said.String(); p.ProcessState.Success() && pages > 0 {
			d.Logf("%s ran out of room at %d points", command, pages)
			check()
			return
		} else if p.ProcessState.ExitCode() != 1 || !strings.Contains(said, "no space left") && !strings.Contains(said, "disk is full") {
			d.Errorf("with %d pages, %s gave %v:\n%s", pages, command, p.ProcessState, said)
		}
		d.run(0, command, args...)
		check()
	}
}

func TestChaosOfAFullDisk(t *testing.T) {
	d, ok := newDisk(t)
	if !ok {
		return
	}
	in := d.write("in", orders(0, 100))
	anew := func() { d.must(os.RemoveAll(d.path("disk/warehouse"))) }
	ingested := func() {
		anew()
		d.ingest(90, 10, in)
	}
	holds := func(n int, recovered bool) func() {
		return func() {
			d.holdsOrders(n, recovered)
			d.balances()
		}
	}
	d.runsOutAtEachPage(anew, holds(100, false), "ingest", in)
	d.runsOutAtEachPage(ingested, holds(100, true), "replay", "--all", "--jq", addUser)
	d.runsOutAtEachPage(func() {
		ingested()
		d.ingest(90, 10, d.write("more", orders(100, 200)))
	}, holds(200, false), "maintain")
}

func TestChaosOfAFullDiskUnderAReceiver(t *testing.T) {
	d, ok := newDisk(t)
	if !ok {
		return
	}
	e, kept, refused := d.startEndpoint("ingest", "--commit-every", "20ms"), 0, 0
	post := func() (isKept bool) {
		status := e.ask("POST", "/", order(kept)) // a sender repeats what was refused
		if status != http.StatusOK && status != http.StatusServiceUnavailable {
			t.Fatalf("the answer is %d\n%s", status, &e.said)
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
		d.eventually("it takes events again", post)
	}
	t.Logf("%d were kept, and %d refused", kept, refused)
	e.kill()
	d.run(0, "ingest")
	d.holdsOrders(kept, false)
	d.balances()
}
