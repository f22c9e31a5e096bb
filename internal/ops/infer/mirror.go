package infer

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/contract"
)

// IsDebezium reports whether the events are Debezium's changes, with or without their schemas around them.
func (s *Sample) IsDebezium() bool {
	change := &s.root
	if payload := change.byKey["payload"]; payload != nil && change.byKey["schema"] != nil {
		change = payload
	}
	source := change.byKey["source"]
	return change.byKey["op"] != nil && change.byKey["before"] != nil && change.byKey["after"] != nil &&
		source != nil && source.byKey["table"] != nil
}

// MirrorContract returns the contract that mirrors the tables of a database.
func MirrorContract(o Options) string {
	var out strings.Builder
	fmt.Fprintln(&out, "# These are Debezium's changes. For all tables of the database, end the source with PREFIX.SCHEMA.*")
	o.isRouted = true
	o.write(&out)
	fmt.Fprintf(&out, "debezium: {to: %s}  # keys and types come from the messages' schemas\n", contract.Quote("events.{table}"))
	return out.String()
}
