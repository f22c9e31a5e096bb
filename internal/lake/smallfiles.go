package lake

import (
	"io"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	smallFileBytes   = 512 << 10
	smallFilesAtOnce = 32
)

// smallFiles stores files side by side, since each mostly waits: for its folder and the disk, or for a request.
type smallFiles struct {
	storing  errgroup.Group
	isFailed atomic.Bool
}

func newSmallFiles() *smallFiles {
	s := &smallFiles{}
	s.storing.SetLimit(smallFilesAtOnce)
	return s
}

// store begins to store a file, unless an earlier one has failed.
func (s *smallFiles) store(storage Storage, path string, content []byte) error {
	if s.isFailed.Load() {
		return s.wait()
	}
	s.storing.Go(func() error {
		err := Write(storage, path, func(out io.Writer) error {
			_, err := out.Write(content)
			return err
		})
		if err != nil {
			s.isFailed.Store(true)
		}
		return err
	})
	return nil
}

func (s *smallFiles) wait() error { return s.storing.Wait() }
