package runners

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// confineToLoopback ties this process's listener on a port to the loopback
// interface. Prism's job server has no authentication, can start processes,
// and offers no way to listen on less than all interfaces.
func confineToLoopback(_ context.Context, port int) error {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens == 1 && portOf(fd) == port {
			return unix.BindToDevice(fd, "lo")
		}
	}
	return fmt.Errorf("found no listener on port %d to confine to loopback", port)
}

func portOf(fd int) int {
	switch address, _ := unix.Getsockname(fd); address := address.(type) {
	case *unix.SockaddrInet4:
		return address.Port
	case *unix.SockaddrInet6:
		return address.Port
	}
	return 0
}
