package sources

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/format"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream"
)

// Inputs is what a command was told to read, and how.
type Inputs struct {
	// Names are files, folders, globs, URLs, and "-" for Stdin. With none, the archive is read.
	Names []string
	source.Settings
	Stdin io.Reader `json:"-"`
	// Serve, if set, takes HTTP until stop is closed.
	Serve func(keeper archive.Keeper, stop <-chan struct{}) error `json:"-"`
	// Remarks, if set, gets what the plans left out or took on trust.
	Remarks *source.Remarks `json:"-"`
	// Own names the archive's writers that the run seals. With OnlyOwn, it leaves the segments of all others.
	Own     []string
	OnlyOwn bool
}

// namesOf returns the names of one kind.
func (in Inputs) namesOf(kind *source.Kind) []string {
	return slices.DeleteFunc(slices.Clone(in.Names), func(name string) bool { return kindOf(name) != kind })
}

// Check refuses sources that cannot be read, and settings that cannot be used, before anything is written.
func (in Inputs) Check(c *contract.Contract, properties string) error {
	if _, err := format.Framing(c, in.Framing); err != nil {
		return err
	}
	if unknown := in.namesOf(nil); len(unknown) > 0 {
		return unknownScheme(unknown[0])
	}
	for i := range kinds {
		if names := in.namesOf(&kinds[i]); len(names) > 0 {
			if err := kinds[i].Check(names, in.options(stream.Spec{Properties: properties}, c)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Locations returns the names, less those that are received, as they hold in any working folder.
func (in Inputs) Locations() []string {
	names := slices.DeleteFunc(slices.Clone(in.Names), IsReceived)
	for i, name := range names {
		if here, err := os.Getwd(); err == nil && !strings.Contains(name, "://") && !filepath.IsAbs(name) {
			names[i] = here + string(filepath.Separator) + name
		}
	}
	return names
}

// HasFiles reports whether any source is a file, a folder or a glob.
func (in Inputs) HasFiles() bool {
	return slices.ContainsFunc(in.Names, func(name string) bool { return !IsLog(name) && !IsReceived(name) })
}

// HasOnlyFiles reports whether there are sources, and each is a file, a folder or a glob.
func (in Inputs) HasOnlyFiles() bool {
	return len(in.Names) > 0 && !slices.ContainsFunc(in.Names, func(name string) bool { return IsLog(name) || IsReceived(name) })
}

// NeedsReceiver reports whether any of the inputs goes by way of the archive.
func (in Inputs) NeedsReceiver() bool {
	return in.Serve != nil || slices.ContainsFunc(in.Names, IsReceived)
}

// HasSenders reports whether senders wait for an answer, and no input is a pipe, from which a run that fails must take nothing.
func (in Inputs) HasSenders() bool { return in.NeedsReceiver() && len(in.namesOf(&pipes)) == 0 }

// TakesArchive reports whether an ingest of these names lands all that the archive holds.
func (in Inputs) TakesArchive() bool {
	return len(in.Names) == 0 || slices.ContainsFunc(in.Names, IsSubscription)
}

// Key stands for the sources that are read where they are, in any working folder.
func (in Inputs) Key() string {
	names := in.Locations()
	for i, name := range names {
		if !strings.Contains(name, "://") {
			names[i] = filepath.Clean(name)
		}
	}
	slices.Sort(names)
	return fmt.Sprintf("%016x", xxh3.HashString(strings.Join(slices.Compact(names), "\x00")))
}
