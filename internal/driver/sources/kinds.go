// Package sources knows all kinds of source, and opens those that a user has named.
package sources

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/pipe"
	"github.com/sluice/sluice/internal/source/pubsubio"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/io/fileio"
	"github.com/sluice/sluice/io/kafkaio"
)

// kinds has each kind of source. A new one needs only its line here.
var kinds = []source.Kind{
	kafkaio.Kind(),
	pubsubio.Kind(),
	fileio.Kind(),
}

// pipes is the kind of a name that has no scheme to tell it by. The Receiver takes all pipes in turn.
var pipes = source.Kind{Usage: "- for standard input"}

var scheme = regexp.MustCompile(`^([^/:]+)://`)

// kindOf returns the kind of a source's name or key, or nil if its scheme is not known.
func kindOf(name string) *source.Kind {
	if pipe.Is(name) {
		return &pipes
	}
	named := ""
	if match := scheme.FindStringSubmatch(name); match != nil {
		named = match[1]
	}
	for i := range kinds {
		// A known scheme with a mistake after its colon gets its kind's own message.
		isOf := func(s string) bool { return s == named || s != "" && named == "" && strings.HasPrefix(name, s+":") }
		if slices.ContainsFunc(kinds[i].Schemes, isOf) {
			return &kinds[i]
		}
	}
	return nil
}

func unknownScheme(name string) error {
	var usages []string
	for _, kind := range slices.Backward(kinds) {
		usages = append(usages, kind.Usage)
	}
	return fault.Usagef("cannot read %s; a source is %s, or %s", scheme.FindString(name), strings.Join(usages, ", "), pipes.Usage)
}

// IsReceived reports whether a source goes by way of the archive.
func IsReceived(name string) bool {
	kind := kindOf(name)
	return kind != nil && kind.Open == nil
}

// IsSubscription reports whether a source is received from a service, which may keep its messages.
func IsSubscription(name string) bool {
	kind := kindOf(name)
	return kind != nil && kind.Receive != nil
}

// IsLog reports whether a source holds messages at offsets, as a topic does.
func IsLog(name string) bool {
	kind := kindOf(name)
	return kind != nil && kind.IsLog
}

// Logs returns a ledger's tracks of such sources.
func Logs(state *ledger.State) []*ledger.Track {
	return slices.DeleteFunc(state.Sorted(""), func(t *ledger.Track) bool { return t.IsFile || !IsLog(t.Key) })
}
