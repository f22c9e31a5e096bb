package triage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/repair"
)

// recordSteps are for a record that holds its events in another way than the contract expects.
func recordSteps(f *flaw) []step {
	c := f.whole
	hasArray := slices.ContainsFunc(f.occurrences, func(o occurrence) bool {
		items, _ := o.event.([]any)
		isOther := func(item any) bool { _, isObject := item.(map[string]any); return !isObject }
		return len(items) > 0 && !slices.ContainsFunc(items, isOther)
	})
	switch {
	case f.Path != "$":
		return nil
	case c.Format == contract.Avro && (f.errorType == failure.ParseError || f.errorType == failure.SchemaNotFound):
		return prefixSteps(f)
	case c.Envelope != nil && f.errorType == failure.EnvelopeError && hasArray:
		return []step{joinedWrappers(c)}
	case c.Envelope == nil &&
		(hasArray || slices.ContainsFunc(f.occurrences, func(o occurrence) bool { return decode.HasSeveralObjects(o.Text) })):
		return contractStep("a record may hold several events", "envelope: {payload: $}",
			func(c *contract.Contract) { c.Envelope = &contract.Path{} })
	}
	return nil
}

// joinedWrappers makes one wrapper of an array of them.
func joinedWrappers(c *contract.Contract) step {
	path := spellPath(*c.Envelope, 0)
	s := step{cause: "a record holds several wrappers"}
	s.Repair = repair.Repair{JQ: fmt.Sprintf(
		`select(all(%[1]s != null)) | map(%[1]s | if type == "array" then .[] end) as $events | null | %[1]s = $events`, path)}
	if c.HasUnknown(contract.Keep) || c.WrapperPaths() != nil {
		s.kind, s.cause = choice, s.cause+", whose other keys need not be kept"
	}
	return s
}

func prefixSteps(f *flaw) []step {
	c, prefix := f.contract, decode.PrefixOf(f.occurrences[0].Text)
	if prefix == "" || c.Prefix != "" || !c.CanReadPrefix(prefix) || !strings.Contains(f.Message, "prefix: "+string(prefix)) {
		return nil
	}
	// The trial cannot tell a wrong schema that happens to fit, so the cause says what is taken for granted.
	premise := "the registry's Confluent API knows each schema by that id (Apicurio's global ids and content ids differ)"
	if c.Registry == "" || prefix == contract.Glue {
		premise = "all were written with " + c.Schemas[len(c.Schemas)-1].Path
	}
	cause := fmt.Sprintf("the records have the prefix of a schema registry (%s), and %s", prefix, premise)
	return contractStep(cause, "prefix: "+string(prefix), func(c *contract.Contract) { c.Prefix = prefix })
}
