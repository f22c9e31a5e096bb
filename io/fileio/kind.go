package fileio

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Kind returns the kind of source that files, folders and globs are, on this machine or in an object store.
func Kind() source.Kind {
	return source.Kind{
		Schemes: []string{"", "file", "s3", "s3a", "s3n", "gs"},
		Usage:   "a file, a folder or a glob (also on s3:// or gs://)",
		Check:   func(names []string, o source.Options) error { return refuseContracts(o.Contract, names) },
		Open: func(names []string, o source.Options) ([]source.Source, error) {
			return []source.Source{newPlanner(names, o, o.Limit())}, nil
		},
		Reread: func(names []string, of *ledger.State, o source.Options) ([]source.Reader, error) {
			return []source.Reader{&Rereader{Planner: *newPlanner(names, o, o.RereadLimit()), Of: of}}, nil
		},
	}
}

func newPlanner(names []string, o source.Options, limit framing.SizeLimit) *Planner {
	return &Planner{
		Sources: names, Except: o.Except, Lake: o.Spec.Lake, Framing: o.Framing, Follow: o.Follow, Stop: o.Stop,
		ReingestChanged: o.ReingestChanged, AllowDoubles: o.AllowDoubles, Dedupes: o.Contract.DedupesAll(),
		Workers: o.Workers, Reading: Options{Stream: o.Contract.Name, Limit: limit, Dialect: framing.DialectOf(o.Contract)},
		Landed: o.Landed, Remark: o.Remark,
	}
}

// refuseContracts is for a command that was given several contracts, and would read all but the first as events.
func refuseContracts(c *contract.Contract, names []string) error {
	own, _ := os.Stat(c.File) // a contract that is being drafted has no file
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		// A shell's * may name the contract among its sources.
		if isOwn := own != nil && os.SameFile(own, info); isOwn && len(names) > 1 || !isOwn && !isContract(name) {
			continue
		}
		return fault.Usagef("%s is a contract, not a source of events; a command takes one contract, so run it once for each", name)
	}
	return nil
}

var contractKey = regexp.MustCompile(`(?m)^(fields|tables):`)

// isContract reports whether a file is a contract, or is meant as one and has a mistake.
func isContract(name string) bool {
	isYAML := slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(name)))
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	const longest = 16 << 10
	start, _ := io.ReadAll(io.LimitReader(file, longest)) // the ingest tells of a file that cannot be read
	if text := string(start); !isYAML && (!strings.Contains(text, "fields") || !strings.Contains(text, "tables")) {
		return false
	}
	if contractKey.Match(start) {
		return true
	}
	_, err = contract.Parse(name, string(start)) // it may be written as JSON
	return err == nil
}
