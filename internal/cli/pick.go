package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

// pickFlags choose dead letters.
type pickFlags struct {
	since, until                     string
	types, fingerprints, ids, routes []string
}

const pickChoices = "--fingerprint, --type, --route, --id, --since, --until, or --all"

func errorTypes() (names []string) {
	for _, t := range failure.Types() {
		names = append(names, string(t))
	}
	return names
}

func (p *pickFlags) registerPicks(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&p.since, "since", "", "pick what failed at or after a `TIME`: a date (UTC), RFC 3339, or an age like 2h or 7d")
	flags.StringVar(&p.until, "until", "", "pick what failed before a `TIME`")
	flags.StringSliceVar(&p.types, "type", nil, "pick by error `TYPE`, such as PARSE_ERROR; may be repeated")
	flags.StringSliceVar(&p.fingerprints, "fingerprint", nil, "pick a group of failures by its `FINGERPRINT`; may be repeated")
	flags.StringSliceVar(&p.ids, "id", nil, "pick one dead letter by its `ID`; may be repeated")
	flags.StringArrayVar(&p.routes, "route", nil, "pick by the `VALUE` that routed an event; may be repeated")
	completeWith(command, "type", errorTypes())
}

func (p *pickFlags) pick(command *cobra.Command) (pick deadletter.Pick, err error) {
	// An unset shell variable must not widen a pick to everything.
	for _, name := range []string{"since", "until", "type", "fingerprint", "id"} {
		if flag := command.Flags().Lookup(name); flag.Changed && strings.Trim(flag.Value.String(), "[]") == "" {
			return pick, fault.Usagef("--%s is empty", name)
		}
	}
	if slices.Contains(p.routes, "") {
		return pick, fault.Usagef("--route is empty")
	}
	pick.Fingerprints, pick.IDs, pick.Routes = p.fingerprints, p.ids, p.routes
	for _, name := range p.types {
		if !slices.Contains(errorTypes(), strings.ToUpper(name)) {
			return pick, fault.Usagef("unknown error type %q; %s", name, hint.For(name, errorTypes()))
		}
		pick.Types = append(pick.Types, strings.ToUpper(name))
	}
	now := time.Now()
	for _, bound := range []struct {
		flag, text string
		micros     **int64
	}{{"--since", p.since, &pick.Since}, {"--until", p.until, &pick.Until}} {
		if bound.text == "" {
			continue
		}
		t, err := parseTime(bound.flag, bound.text, now)
		if err != nil {
			return pick, err
		}
		*bound.micros = deadletter.At(t)
	}
	return pick, nil
}

// parseTime reads a date, an RFC 3339 time, or an age.
func parseTime(flag, text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.RFC3339Nano} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	if age, err := contract.ParseDuration(text); err == nil {
		return now.Add(-age), nil
	}
	return now, fault.Usagef("%s cannot be %q; give a date (2024-05-01), a time with its offset (2024-05-01T12:00:00Z) or an age (2h, 7d)",
		flag, text)
}
