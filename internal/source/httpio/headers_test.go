package httpio

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/contract"
)

// reading returns a contract with an optional field for each of some headers.
func reading(names ...string) *contract.Contract {
	c := &contract.Contract{}
	for _, name := range names {
		c.Fields = append(c.Fields, contract.Field{Name: "column", Meta: "headers." + name, Optional: true})
	}
	return c
}

// storedHeaders spells those of the first record. One whose value is withheld has only its name.
func (k *fakeKeeper) storedHeaders() string {
	var all []string
	for _, h := range k.kept[0].Headers {
		if h.IsNull && h.Value == nil {
			all = append(all, h.Key)
		} else {
			all = append(all, h.Key+"="+string(h.Value))
		}
	}
	return strings.Join(all, " ")
}

func TestOnlyHarmlessAndNamedHeadersKeepTheirValues(t *testing.T) {
	t.Setenv("A", "hush")
	c := reading("B", "ce-partitionkey", "Host")
	c.Listen = contract.Listen{Verify: "hmac-sha256", Header: "x-request-id", SecretEnv: []string{"A"}}
	h, k := handlerOf(t, c)
	before := time.Now()
	expect(t, ask(h, "POST", "/hush?hush", "a",
		fmt.Sprintf("X-Request-Id: %x",
			sign("hush", "a")), "X-GitHub-Event: push", "B: 2", "B: 1?", "Ce-Partitionkey: 7", "Content-Length: 1",
		"Authorization: hush", "Verif-Hash: hush", "X-OTP: hush", "X-OTP: hush", "X-Original-URI: /in/hush",
		"User-Agent: "+strings.Repeat("x", maxHarmlessBytes+1)), 200)
	want := "authorization b=2 b=1? ce-partitionkey=7 host=example.com user-agent verif-hash x-github-event=push x-original-uri x-otp x-request-id"
	if got := k.storedHeaders(); got != want || k.kept[0].SourceTime.Before(before) {
		t.Errorf("it kept %s at %v", got, k.kept[0].SourceTime)
	}
}

func TestNoHeaderStoresACredential(t *testing.T) {
	t.Setenv("A", "our-own-secret")
	const withheld = ""
	for value, want := range map[string]string{
		"Basic dXNlcjpodXNo":                            withheld,
		"basic aHVzaA==":                                withheld,
		"proxy; auth=Basic dXNlcjpodXNo":                withheld,
		"Bearer hush":                                   withheld,
		`Digest username="u", response="hush"`:          withheld,
		"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.hush":     withheld,
		"id=eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.; v=1": withheld,
		"again our-own-secret":                          withheld,
		"https://user:hush@a.example/b?hush#hush":       "https://a.example/b",
		"https://hush@a.example:8443/@b":                "https://a.example:8443/@b",
		"amqp://user:hu/s?h@a.example/b":                "amqp://a.example/b",
		"bot (+https://u:hush@a.example) me@b.example":  "bot (+https://a.example) me@b.example",
		"/in?hush":                        "/in",
		"https://a.example/@b":            "https://a.example/@b",
		"Basic plan":                      "Basic plan",
		"Digest weekly":                   "Digest weekly",
		"Mozilla/5.0 (X11; Linux x86_64)": "Mozilla/5.0 (X11; Linux x86_64)",
	} {
		for _, name := range []string{"user-agent", "x-named"} {
			c := reading("x-named")
			c.Listen = contract.Listen{Verify: "bearer", SecretEnv: []string{"A"}}
			h, k := handlerOf(t, c)
			expect(t, ask(h, "POST", "/", "a", name+": "+value, "Authorization: Bearer our-own-secret"), 200)
			if got := k.storedHeaders(); got != strings.TrimSuffix("authorization "+name+"="+want, "=") {
				t.Errorf("of %q it kept %s", value, got)
			}
		}
	}
}

func TestAFieldMayReadAnyHeaderButACredential(t *testing.T) {
	credentials := `Authorization Proxy-Authorization Cookie X-Api-Key Apikey X-Gitlab-Token X-Client-Secret X-Password X-Auth X-OTP
		X-Hub-Signature-256 Stripe-Signature X-Shopify-Hmac-Sha256 X-HubSpot-Signature-v3 Verif-Hash X-CSRFToken X-Goog-IAP-JWT-Assertion`
	for name := range strings.FieldsSeq(credentials) {
		if _, err := New(reading(name)); err == nil || !strings.Contains(err.Error(), "never stored") {
			t.Errorf("for %s the error is %v", name, err)
		}
	}
	others := `ce-partitionkey X-Partition-Key X-Routing-Key X-Author X-Auth-User X-Session-Id X-Design X-Passenger X-Query-Id X-Token-Count
		X-Signature-Timestamp X-Idempotency-Token Content-Length`
	for name := range strings.FieldsSeq(others) {
		h, k := handlerOf(t, reading(name))
		expect(t, ask(h, "POST", "/", "a", name+": 1"), 200)
		if got := k.storedHeaders(); got != strings.ToLower(name)+"=1" {
			t.Errorf("of %s it kept %s", name, got)
		}
	}
}
