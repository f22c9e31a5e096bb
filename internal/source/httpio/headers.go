package httpio

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// treatment says how much of a header is stored.
type treatment uint8

const (
	// nameOnly is the default, since a credential can travel under any name.
	nameOnly treatment = iota
	// omitted headers describe how a body travelled, which is no longer true of a record.
	omitted
	// harmless headers name an event or its sender. Their values are stored if they are short.
	harmless
	// named headers are those that a field reads.
	named
)

const (
	omittedHeaders  = "accept-encoding connection content-encoding content-length expect keep-alive te upgrade"
	harmlessHeaders = `content-type user-agent traceparent x-request-id x-correlation-id idempotency-key x-idempotency-key
		ce-id ce-source ce-specversion ce-subject ce-time ce-type webhook-id webhook-timestamp svix-id svix-timestamp
		x-github-delivery x-github-event x-gitlab-event x-shopify-topic x-shopify-webhook-id`
	// maxHarmlessBytes is far above an id or a user agent. Each event of a request gets a copy of its headers.
	maxHarmlessBytes = 1 << 10
)

// headerFilter chooses what is stored of a request's headers.
type headerFilter struct {
	// treatments has names in lower case.
	treatments map[string]treatment
	secrets    [][]byte
	// isOnlyNamed is set if a protocol puts all else that matters into its events.
	isOnlyNamed bool
}

// newHeaderFilter refuses a field that reads a credential, even an optional one, which would always be null.
func newHeaderFilter(c *contract.Contract, v *verifier) (*headerFilter, error) {
	f := &headerFilter{treatments: map[string]treatment{}, secrets: v.secrets}
	for name := range strings.FieldsSeq(omittedHeaders) {
		f.treatments[name] = omitted
	}
	for name := range strings.FieldsSeq(harmlessHeaders) {
		f.treatments[name] = harmless
	}
	f.isOnlyNamed = c.Listen.Protocol != ""
	signature := strings.ToLower(v.header)
	delete(f.treatments, signature)
	for _, field := range c.AllFields() {
		name, isHeader := strings.CutPrefix(strings.ToLower(field.Meta), "headers.")
		if !isHeader {
			continue
		}
		if name == signature || isCredentialName(name) {
			return nil, c.Errorf(field.Line, "the header %s is never stored, since it holds a credential; "+
				"remove the field %s, or have the value sent under another name", name, field.Name)
		}
		f.treatments[name] = named
	}
	return f, nil
}

// stored returns the headers to store, sorted, with names in lower case as HTTP/2 has them. A withheld value is null.
func (f *headerFilter) stored(r *http.Request) []failure.Header {
	headers := make([]failure.Header, 0, len(r.Header))
	for name, values := range r.Header {
		headers = f.appendHeader(headers, strings.ToLower(name), values)
	}
	// net/http takes these two out of the request's headers.
	if f.treatments["host"] == named {
		headers = f.appendHeader(headers, "host", []string{r.Host})
	}
	if f.treatments["transfer-encoding"] == named {
		headers = f.appendHeader(headers, "transfer-encoding", r.TransferEncoding)
	}
	slices.SortStableFunc(headers, func(a, b failure.Header) int { return strings.Compare(a.Key, b.Key) })
	return headers
}

func (f *headerFilter) appendHeader(headers []failure.Header, name string, values []string) []failure.Header {
	how := f.treatments[name]
	if how == omitted || f.isOnlyNamed && how != named {
		return headers
	}
	if how == nameOnly {
		return append(headers, failure.Header{Key: name, IsNull: true})
	}
	for _, value := range values {
		value = withoutURLSecrets(name, value)
		header := failure.Header{Key: name, Value: []byte(value)}
		isTooLong := how == harmless && len(value) > maxHarmlessBytes
		if isTooLong || holdsCredential(value) || holdsSecret(header.Value, f.secrets) {
			header = failure.Header{Key: name, IsNull: true}
		}
		headers = append(headers, header)
	}
	return headers
}
