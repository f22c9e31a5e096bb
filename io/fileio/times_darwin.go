package fileio

import "syscall"

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }

// birthTime returns when a file was made, in nanoseconds, or 0 if its file system does not tell.
func birthTime(path string) int64 {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return 0
	}
	return max(0, stat.Birthtimespec.Nano())
}
