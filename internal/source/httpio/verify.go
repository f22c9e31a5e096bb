package httpio

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
)

var schemeHeaders = map[string]string{
	"github": "X-Hub-Signature-256", "stripe": "Stripe-Signature", "hmac-sha256": "X-Signature", "bearer": "Authorization",
}

// verifier tells whether a request's sender knows one of the secrets.
type verifier struct {
	scheme, header string
	secrets        [][]byte
	tolerance      time.Duration
}

func newVerifier(c *contract.Contract) (*verifier, error) {
	l := c.Listen
	v := &verifier{scheme: l.Verify, header: http.CanonicalHeaderKey(cmp.Or(l.Header, schemeHeaders[l.Verify])), tolerance: l.Tolerance}
	for _, name := range l.SecretEnv {
		secret := strings.TrimSpace(os.Getenv(name)) // one that came from a file often has its line end
		if secret == "" {
			return nil, fault.Usagef("%s:%d: the variable %s is not set, or is empty; set it to the secret, or take it out of secret_env",
				c.File, l.Line, name)
		}
		v.secrets = append(v.secrets, []byte(secret))
	}
	return v, nil
}

// claim is what a request's headers say about its body: that one of some digests is the HMAC of a prefix and it.
type claim struct {
	prefix  string
	digests [][]byte
}

// claimOf checks all that can be checked without the body. It returns nil for a scheme that signs none.
func (v *verifier) claimOf(header http.Header, now time.Time) (*claim, *refusal) {
	value, c := header.Get(v.header), new(claim)
	switch v.scheme {
	case "", "none":
		return nil, nil
	case "bearer":
		if token, ok := cutPrefixFold(value, "Bearer "); !ok || !v.isSecret(strings.TrimSpace(token)) {
			return nil, wrongToken
		}
		return nil, nil
	case "github":
		if digest, ok := strings.CutPrefix(value, "sha256="); ok {
			c.add(hex.DecodeString(digest))
		}
	case "hmac-sha256":
		digest, _ := cutPrefixFold(value, "sha256=")
		c.add(hex.DecodeString(digest))
		c.add(base64.RawStdEncoding.DecodeString(strings.TrimRight(digest, "=")))
		c.add(base64.RawURLEncoding.DecodeString(strings.TrimRight(digest, "=")))
	case "stripe":
		return v.stripeClaim(value, now)
	}
	if c.digests == nil {
		return nil, unverified
	}
	return c, nil
}

func (c *claim) add(digest []byte, err error) {
	if err == nil && len(digest) == sha256.Size {
		c.digests = append(c.digests, digest)
	}
}

// stripeClaim reads t=SECONDS,v1=HEX,v1=HEX. Any scheme but v1 is passed over, lest a sender pick a weaker one.
func (v *verifier) stripeClaim(value string, now time.Time) (*claim, *refusal) {
	c, timestamp := new(claim), ""
	for pair := range strings.SplitSeq(value, ",") {
		switch key, text, _ := strings.Cut(strings.TrimSpace(pair), "="); key {
		case "t":
			timestamp = text
		case "v1":
			c.add(hex.DecodeString(text))
		}
	}
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || c.digests == nil {
		return nil, unverified
	} else if seconds < now.Add(-v.tolerance).Unix() || seconds > now.Add(v.tolerance).Unix() {
		return nil, stale
	}
	c.prefix = timestamp + "."
	return c, nil
}

// isSecret compares hashes, so that its time does not even tell a secret's length.
func (v *verifier) isSecret(token string) bool {
	given, matches := sha256.Sum256([]byte(token)), 0
	for _, secret := range v.secrets {
		wanted := sha256.Sum256(secret)
		matches |= subtle.ConstantTimeCompare(given[:], wanted[:])
	}
	return matches == 1
}

// holds reports whether a claim, if there is one, is true of a body as it was sent.
func (v *verifier) holds(c *claim, body []byte) bool {
	if c == nil {
		return true
	}
	matches := 0
	for _, secret := range v.secrets {
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte(c.prefix))
		mac.Write(body)
		wanted := mac.Sum(nil)
		for _, digest := range c.digests {
			matches |= subtle.ConstantTimeCompare(digest, wanted)
		}
	}
	return matches == 1
}

func cutPrefixFold(text, prefix string) (rest string, ok bool) {
	if len(text) < len(prefix) || !strings.EqualFold(text[:len(prefix)], prefix) {
		return text, false
	}
	return text[len(prefix):], true
}
