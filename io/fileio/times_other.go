//go:build !linux && !darwin

package fileio

import "syscall"

func changeTime(*syscall.Stat_t) int64 { return 0 }

func birthTime(string) int64 { return 0 }
