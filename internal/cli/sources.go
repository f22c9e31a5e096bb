package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/framing"
)

// sourceFlags say how sources are read.
type sourceFlags struct {
	framing, start string
}

func (f *sourceFlags) registerSources(command *cobra.Command) {
	command.Flags().StringVar(&f.framing, "framing", string(framing.Auto),
		"how a file holds its records: "+strings.Join(framing.Names(), ", "))
	command.Flags().StringVar(&f.start, "start", "",
		"where a topic's first run begins: earliest (default), latest, a date, a time or an age")
	completeWith(command, "start", []string{"earliest", "latest"})
	completeWith(command, "framing", framing.Names())
}

// inputs checks the sources, and notes in s those that workers will read.
func (f *sourceFlags) inputs(a *app, c *contract.Contract, names []string, s *setup) (inputs sources.Inputs, err error) {
	if !slices.Contains(framing.Names(), f.framing) {
		return inputs, fault.Usagef("unknown framing %q; %s", f.framing, hint.For(f.framing, framing.Names()))
	}
	inputs = sources.Inputs{Names: names, Stdin: a.Stdin, Settings: source.Settings{Framing: framing.Framing(f.framing), Follow: s.follow}}
	inputs.Start.IsChosen, inputs.Start.Latest = f.start != "", f.start == "latest"
	if !slices.Contains([]string{"", "earliest", "latest"}, f.start) {
		if inputs.Start.Time, err = parseTime("--start, if not earliest or latest,", f.start, time.Now()); err != nil {
			return inputs, err
		}
	}
	s.sources = inputs.Locations()
	return inputs, inputs.Check(c, s.kafkaConfig)
}

// sourcesOf returns the sources that the command names, or else the contract's, whose paths begin at its folder.
// An address to listen on counts as naming one.
func sourcesOf(c *contract.Contract, named []string, listen string) []string {
	if len(named) > 0 || listen != "" {
		return named
	}
	var sources []string
	for _, source := range c.Sources {
		if source != "-" && !strings.Contains(source, "://") && !filepath.IsAbs(source) {
			source = filepath.Join(filepath.Dir(c.File), source)
		}
		sources = append(sources, source)
	}
	return sources
}

const sourceErrorsShown = 20

func joinSourceErrors(sourceErrors []batch.SourceError) error {
	var all []error
	for _, t := range sourceErrors[:min(len(sourceErrors), sourceErrorsShown)] {
		all = append(all, fault.Permanentf("cannot read %s: %s", t.Source, t.Message))
	}
	if more := len(sourceErrors) - sourceErrorsShown; more > 0 {
		all = append(all, fmt.Errorf("and %d more; --json lists them", more))
	}
	return errors.Join(all...)
}

// loadWithSources is for a command that reads sources only to compare them with the ledger.
func (a *app) loadWithSources(command *cobra.Command, s *setup, file string, names []string) (*contract.Contract, sources.Inputs, error) {
	c, err := loadContract(command, &s.deployment, file)
	if err != nil {
		return nil, sources.Inputs{}, err
	}
	inputs, err := (&sourceFlags{framing: string(framing.Auto)}).inputs(a, c, sourcesOf(c, names, ""), s)
	return c, inputs, err
}
