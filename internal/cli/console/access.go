package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Access says who may use the console.
type Access struct {
	// Token, if set, must come with each request for data, as a bearer token. No cookie stands in for it, so no other site can borrow it.
	Token string
	// Hosts are the names under which it is reached, beside localhost and addresses.
	Hosts []string
}

// The page may load nothing but its own files, and may not turn text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func (a Access) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if err := a.check(r); err != nil {
			reply(w, nil, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (a Access) check(r *http.Request) error {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case !a.knows(r.Host): // a name of someone else's that resolves to this machine
		return refusal{http.StatusForbidden, "the console does not answer under this name; see --allow-host"}
	case !a.isOwnOrigin(r):
		return refusal{http.StatusForbidden, "the console does not answer other sites"}
	case !strings.HasPrefix(r.URL.Path, "/api/"):
		return nil
	case r.Header.Get("Sec-Fetch-Site") == "cross-site" || r.Header.Get("Sec-Fetch-Site") == "same-site":
		return refusal{http.StatusForbidden, "the console does not answer other sites"}
	case a.Token != "" && !isSame(r.Header.Get("Authorization"), "Bearer "+a.Token):
		return refusal{http.StatusUnauthorized, "this console needs its token"}
	case r.Method == http.MethodPost && mediaType != "application/json": // which no form can send
		return refusal{http.StatusUnsupportedMediaType, "send application/json"}
	}
	return nil
}

func (a Access) isNamed(name string) bool {
	return slices.ContainsFunc(a.Hosts, func(known string) bool { return strings.EqualFold(known, name) })
}

func (a Access) knows(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return err == nil && (address.IsLoopback() || a.Token != "") || strings.EqualFold(name, "localhost") || a.isNamed(name)
}

// isOwnOrigin also takes one of Hosts, since a proxy may have put another in the place of the Host.
func (a Access) isOwnOrigin(r *http.Request) bool {
	if r.Header.Get("Origin") == "" {
		return true
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	return err == nil &&
		(strings.EqualFold(origin.Host, r.Host) || a.isNamed(origin.Hostname()) && !a.isNamed((&url.URL{Host: r.Host}).Hostname()))
}

// isSame does not care whether a keyboard sends an accent with its letter or after it.
func isSame(a, b string) bool {
	x, y := sha256.Sum256(norm.NFC.Bytes([]byte(a))), sha256.Sum256(norm.NFC.Bytes([]byte(b)))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
