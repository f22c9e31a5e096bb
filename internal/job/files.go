package job

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/fileio"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/contract"
)

func (j *Job) filePlanner(names []string, in Inputs) *fileio.Planner {
	c, config := j.Stream.Contract, j.Stream.Sink.Lake
	except := []string{c.File}
	for _, location := range append(j.Stream.Locations(), config.Warehouse) {
		if location != "" {
			except = append(except, lake.LocalPath(location))
		}
	}
	return &fileio.Planner{
		Lake: config, Sources: names, Except: except,
		Framing: in.framingFor(c), Follow: j.Follow, Stop: j.Stop,
		ReingestChanged: in.ReingestChanged, AllowDoubles: in.AllowDoubles, Dedupes: c.Dedupe != nil,
		Workers: j.Runner.Workers(), MaxRecordBytes: c.MaxRecordBytes,
		RecoveredTails: j.recoveredTails, HasErasures: j.hasErasures,
	}
}

// remarkingPlanner returns a planner that keeps its remarks for the inputs. A follower also logs them, since its summary comes late.
func (j *Job) remarkingPlanner(names []string, in Inputs, isLook bool) *fileio.Planner {
	planner, all := j.filePlanner(names, in), in.Remarks
	if all == nil {
		all = &fileio.Remarks{}
	}
	planner.Remark = func(latest fileio.Remarks) {
		news := all.Add(latest)
		if !j.Follow || isLook {
			return
		}
		for _, line := range news.Lines() {
			slog.Info(line)
		}
	}
	return planner
}

func (j *Job) hasErasures(ctx context.Context, key string) (bool, error) {
	if j.Stream.Sink.Lake.Warehouse == "" {
		return false, nil
	}
	known, err := past.StoreOf(j.Stream).Load(ctx)
	return err == nil && known.HasErasures(key), err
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
