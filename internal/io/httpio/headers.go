package httpio

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
)

var (
	// ofTransport describe how a body travelled, which is no longer true of a record.
	ofTransport = []string{"accept-encoding", "connection", "content-encoding", "content-length", "expect", "keep-alive", "te", "upgrade"}
	// secretParts err towards dropping: the archive is kept for long, and many read the dead letters.
	secretParts = []string{
		"auth", "cookie", "token", "secret", "key", "sign", "-sig", "hmac", "pass", "pwd", "credential", "session",
		"jwt", "bearer", "assertion", "oidc", "csrf", "xsrf", "client-cert",
	}
	// addressParts name the headers in which browsers and proxies repeat a URL.
	addressParts = []string{"referer", "uri", "url", "path", "location"}
)

func hasAny(name string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}

func isDropped(name string) bool {
	if name == "idempotency-key" || name == "x-idempotency-key" { // which is what `dedupe` wants
		return false
	}
	return slices.Contains(ofTransport, name) || hasAny(name, secretParts) || strings.Contains(name, "query")
}

func cutPrefixFold(text, prefix string) (rest string, ok bool) {
	if len(text) < len(prefix) || !strings.EqualFold(text[:len(prefix)], prefix) {
		return text, false
	}
	return text[len(prefix):], true
}

// keptHeaders returns those that are safe to store, sorted, with names in lower case as HTTP/2 has them.
func keptHeaders(header http.Header, signature string) []failure.Header {
	kept := make([]failure.Header, 0, len(header))
	for name, values := range header {
		if name == signature {
			continue
		}
		if name = strings.ToLower(name); isDropped(name) {
			continue
		}
		for _, value := range values {
			if at := strings.IndexAny(value, "?#"); at >= 0 && (hasAny(name, addressParts) || value[0] == '/' || strings.Contains(value[:at], "://")) {
				value = value[:at]
			}
			if _, isToken := cutPrefixFold(value, "Bearer "); !isToken {
				kept = append(kept, failure.Header{Key: name, Value: []byte(value)})
			}
		}
	}
	slices.SortStableFunc(kept, func(a, b failure.Header) int { return strings.Compare(a.Key, b.Key) })
	return kept
}

// checkHeaderFields refuses a field that needs a header which is never kept, since no replay could cure its events.
func checkHeaderFields(c *contract.Contract, signature string) error {
	for _, f := range c.Fields {
		name, isHeader := strings.CutPrefix(strings.ToLower(f.Meta), "headers.")
		if isHeader && !f.Optional && f.Default == "" && (isDropped(name) || strings.EqualFold(name, signature)) {
			return c.Errorf(f.Line, "the header %s is never stored, as it may be a credential or is of the transport; have it sent under another name, or make %s optional", name, f.Name)
		}
	}
	return nil
}
