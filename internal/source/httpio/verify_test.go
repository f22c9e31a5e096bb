package httpio

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/contract"
)

func sign(secret, text string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func TestSchemes(t *testing.T) {
	// These three are the example in GitHub's documentation.
	const secret, body, digest = "It's a Secret to Everybody", "Hello, World!", "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	t.Setenv("OLD", secret)
	t.Setenv("NEW", "new\n")
	stripe := func(format string, age int64) string {
		at := time.Now().Unix() - age
		return "Stripe-Signature: " + fmt.Sprintf(format, at, sign(secret, fmt.Sprint(at, ".", body)), sign("other", body))
	}
	for scheme, headers := range map[string]map[string]int{
		"github": {
			"X-Hub-Signature-256: sha256=" + digest:                            200,
			fmt.Sprintf("X-Hub-Signature-256: sha256=%x", sign("new", body)):   200,
			fmt.Sprintf("X-Hub-Signature-256: sha256=%x", sign("", body)):      401,
			fmt.Sprintf("X-Hub-Signature-256: sha256=%x", sign(secret, "Bye")): 401,
			"X-Hub-Signature-256: sha256=" + digest[:62]:                       401,
			"X-Hub-Signature-256: " + digest:                                   401,
		},
		"hmac-sha256": {
			"X-Signature: " + digest:                                                  200,
			"X-Signature: sha256=" + strings.ToUpper(digest):                          200,
			"X-Signature: " + base64.StdEncoding.EncodeToString(sign(secret, body)):   200,
			"X-Signature: " + base64.RawURLEncoding.EncodeToString(sign("new", body)): 200,
			"X-Signature: " + base64.StdEncoding.EncodeToString(sign("other", body)):  401,
			"X-Signature: sha256=":                                                    401,
		},
		"stripe": {
			stripe("t=%[1]d,v1=%[2]x", 200):                                    200,
			stripe("t=%[1]d,v1=%[3]x,v1=%[2]x", 0):                             200,
			stripe("t=%[1]d,v1=%[3]x,v0=%[2]x", 0):                             401,
			stripe("t=%[1]d,v1=%[2]x", 400):                                    401,
			stripe("t=%[1]d,v1=%[2]x", -400):                                   401,
			stripe("v1=%[2]x", 0):                                              401,
			stripe("t=%[1]d,v1=%[2]x,t=", 400) + fmt.Sprint(time.Now().Unix()): 401,
		},
		"bearer": {
			"Authorization: Bearer " + secret: 200, "Authorization: bearer new": 200,
			"Authorization: Bearer ne": 401, "Authorization: Bearer ": 401, "Authorization: new": 401,
		},
	} {
		headers["No: proof"] = 401
		for header, status := range headers {
			h, k := newHandler(t, contract.Listen{Verify: scheme, SecretEnv: []string{"OLD", "NEW"}, Tolerance: 5 * time.Minute})
			if got := ask(h, "POST", "/", body, header).Code; got != status || (k.kept != nil) != (status == 200) {
				t.Errorf("%s with %q: %d, and it kept %q", scheme, header, got, k.payloads())
			}
		}
	}
}

func TestASignatureCoversTheBodyAsSent(t *testing.T) {
	t.Setenv("A", "hush")
	h, _ := newHandler(t, contract.Listen{Verify: "hmac-sha256", SecretEnv: []string{"A"}})
	expect(t, ask(h, "POST", "/", gzipped("a"), asGzip, fmt.Sprintf("X-Signature: %x", sign("hush", gzipped("a")))), 200)
	expect(t, ask(h, "POST", "/", "no gzip", asGzip, fmt.Sprintf("X-Signature: %x", sign("hush", "a"))), 401)
}
