package httpio

import (
	"cmp"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
)

var schemeHeaders = map[string]string{
	"github": "X-Hub-Signature-256", "stripe": "Stripe-Signature", "hmac-sha256": "X-Signature", "bearer": "Authorization",
	"standard-webhooks": "Webhook-Signature", "slack": "X-Slack-Signature", "shopify": "X-Shopify-Hmac-Sha256",
}

// verifier tells whether a request's sender knows one of the secrets.
type verifier struct {
	scheme, header string
	secrets        [][]byte
	// keys are those of the HMAC, which some schemes decode from the secrets. publicKeys check signatures that are none.
	keys       [][]byte
	publicKeys []ed25519.PublicKey
	tolerance  time.Duration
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
		if v.secrets = append(v.secrets, []byte(secret)); !v.addKey(secret) {
			return nil, fault.Usagef("%s:%d: the variable %s is no secret of Standard Webhooks, which is whsec_ or whpk_ and then base64",
				c.File, l.Line, name)
		}
	}
	return v, nil
}

func (v *verifier) addKey(secret string) (ok bool) {
	if v.scheme != "standard-webhooks" {
		v.keys = append(v.keys, []byte(secret))
		return true
	}
	encoded, isPublic := strings.CutPrefix(strings.TrimPrefix(secret, "whsec_"), "whpk_")
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if isPublic {
		v.publicKeys = append(v.publicKeys, key)
		return err == nil && len(key) == ed25519.PublicKeySize
	}
	v.keys = append(v.keys, key)
	return err == nil && len(key) > 0
}

// claim is what a request's headers say about its body: that one of some digests is the HMAC of a prefix and it.
type claim struct {
	prefix  string
	digests [][]byte
	// signatures are made with a private key.
	signatures [][]byte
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
	case "standard-webhooks":
		return v.standardClaim(header, now)
	case "slack":
		timestamp := header.Get("X-Slack-Request-Timestamp")
		c.add(hex.DecodeString(strings.TrimPrefix(value, "v0=")))
		c.prefix = "v0:" + timestamp + ":"
		return v.timed(c, timestamp, now)
	case "shopify":
		c.add(base64.StdEncoding.DecodeString(value))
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
	c.prefix = timestamp + "."
	return v.timed(c, timestamp, now)
}

// mostSignatures bounds the work of one request. A sender has two while it changes its key.
const mostSignatures = 4

// standardClaim reads "v1,BASE64 v1a,BASE64", under the names of Standard Webhooks or of Svix.
func (v *verifier) standardClaim(header http.Header, now time.Time) (*claim, *refusal) {
	get := func(name string) string { return cmp.Or(header.Get("Webhook-"+name), header.Get("Svix-"+name)) }
	c := &claim{prefix: get("Id") + "." + get("Timestamp") + "."}
	for item := range strings.FieldsSeq(get("Signature")) {
		version, encoded, _ := strings.Cut(item, ",")
		if signature, err := base64.StdEncoding.DecodeString(encoded); version == "v1" {
			c.add(signature, err)
		} else if version == "v1a" && err == nil && len(c.signatures) < mostSignatures {
			c.signatures = append(c.signatures, signature)
		}
	}
	return v.timed(c, get("Timestamp"), now)
}

// timed returns a claim whose time, in seconds, is near enough.
func (v *verifier) timed(c *claim, timestamp string, now time.Time) (*claim, *refusal) {
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || c.digests == nil && c.signatures == nil {
		return nil, unverified
	} else if seconds < now.Add(-v.tolerance).Unix() || seconds > now.Add(v.tolerance).Unix() {
		return nil, stale
	}
	return c, nil
}

// answersChallenge echoes the challenge by which Slack tries an address. That is no event, and is not stored.
func (v *verifier) answersChallenge(w http.ResponseWriter, body []byte) bool {
	var request struct{ Type, Challenge string }
	if v.scheme != "slack" || json.Unmarshal(body, &request) != nil || request.Type != "url_verification" {
		return false
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]string{"challenge": request.Challenge}) // Slack may have gone
	return true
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
	for _, key := range v.publicKeys {
		isTrue := func(signature []byte) bool {
			return ed25519.Verify(key, slices.Concat([]byte(c.prefix), body), signature)
		}
		if slices.ContainsFunc(c.signatures, isTrue) {
			return true
		}
	}
	for _, key := range v.keys {
		mac := hmac.New(sha256.New, key)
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
