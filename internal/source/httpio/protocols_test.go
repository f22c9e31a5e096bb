package httpio

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image/gif"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/contract"
)

func speaking(t *testing.T, listen, more string) (*handler, *fakeKeeper) {
	t.Helper()
	t.Setenv("KEY", "wk-01234567890123456789")
	c, err := contract.Parse("c.yaml",
		"name: a\ntables: {facts: a.b, dead_letters: a.c}\nfields: {a: string"+more+"}\nlisten: {"+listen+"}")
	if err != nil {
		t.Fatal(err)
	}
	return handlerOf(t, c)
}

// last returns the latest record.
func (k *fakeKeeper) last(t *testing.T) (event map[string]any) {
	t.Helper()
	if err := json.Unmarshal(k.kept[len(k.kept)-1].Payload, &event); err != nil {
		t.Fatal(err)
	}
	return event
}

func TestSnowplowsCookieAndAddress(t *testing.T) {
	const user, forwarded = "11111111-2222-4333-8444-555555555555", "X-Forwarded-For: 203.0.113.7, 10.0.0.1"
	h, k := speaking(t, "protocol: snowplow", ", ip: string")
	w := ask(h, "GET", "/i?e=pv&collector_time=1999", "", "Cookie: sp="+user, forwarded)
	if _, err := gif.Decode(w.Body); err != nil || !strings.HasPrefix(w.Header().Get("Set-Cookie"), "sp="+user) {
		t.Errorf("the answer is no pixel with the cookie: %v, %v", err, w.Header())
	}
	if e := k.last(t); e["network_user_id"] != user || e["ip"] != "203.0.113.7" || e["collector_time"] == "1999" {
		t.Errorf("stored %v", e)
	}
	w = ask(h, "POST", "/v/1", `{"data":[{"e":"pv","nuid":"`+user+`","ip":"203.0.113.7"}]}`,
		"SP-Anonymous: *", "Cookie: sp="+user, forwarded)
	if stored := k.payloads()[1]; strings.Contains(stored, user) || strings.Contains(stored, "203.") || w.Header()["Set-Cookie"] != nil {
		t.Errorf("an anonymous event left %s, and %v", stored, w.Header())
	}
	h, k = speaking(t, "protocol: snowplow", "")
	if ask(h, "POST", "/v/1", `{"data":[{"e":"pv","ip":"203.0.113.7"}]}`, forwarded); strings.Contains(fmt.Sprint(k.payloads()), "203.") {
		t.Errorf("an address that no field reads is in %s", k.payloads())
	}
}

func TestEachVendorsClientRetriesOnlyWhatCanSucceed(t *testing.T) {
	large := `{"data":"` + strings.Repeat("x", 2000) + `"}`
	for protocol, status := range map[string]int{"snowplow": 422, "segment": 413, "cloudevents": 413} {
		h, k := speaking(t, "max_bytes: 1000, protocol: "+protocol, "")
		expect(t, ask(h, "POST", "/v1/t", large), status)
		expect(t, ask(h, "POST", "/v1/t", "x", "Content-Encoding: gzip"), 400)
		k.err = fmt.Errorf("the disk is full")
		expect(t, ask(h, "POST", "/v1/t", "{}"), 503)
	}
	h, k := speaking(t, "max_bytes: 100000, protocol: segment", "")
	expect(t,
		ask(h, "POST", "/v1/b", `{"context":{"a":"`+strings.Repeat("x", 50_000)+`"},"batch":[{}`+strings.Repeat(",{}", 10_000)+`]}`), 413)
	if k.kept != nil {
		t.Error("a part of a refused batch was stored")
	}
}

func TestOriginsLimitBrowsers(t *testing.T) {
	h, k := speaking(t, `protocol: snowplow, origins: ["https://*.example.com"]`, "")
	w := ask(h, "OPTIONS", "/v/1", "", "Origin: https://shop.example.com", "Access-Control-Request-Headers: sp-anonymous")
	if got := w.Header(); w.Code != 200 || got.Get("Access-Control-Allow-Origin") != "https://shop.example.com" ||
		got.Get("Access-Control-Allow-Credentials") != "true" || got.Get("Access-Control-Allow-Headers") != "sp-anonymous" {
		t.Errorf("the preflight got %d %v", w.Code, got)
	}
	if expect(t, ask(h, "POST", "/v/1", `{"data":[{}]}`, "Origin: https://example.com.example.org"), 403); k.kept != nil {
		t.Error("another origin's event was stored")
	}
}

func TestSegmentsMessages(t *testing.T) {
	h, k := speaking(t, "protocol: segment, secret_env: KEY", "")
	basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("wk-01234567890123456789:"))
	expect(t, ask(h, "POST", "/v1/track", `{"event":"a"}`), 401)
	expect(t, ask(h, "GET", "/v1/projects/other/settings", ""), 401)
	expect(t, ask(h, "POST", "/v1/track", `{"writeKey":"wk-01234567890123456789",`), 400)
	expect(t, ask(h, "POST", "/v1/p", `{"note":"wk-01234567890123456789"}`, basic), 200)
	expect(t, ask(h, "POST", "/v1/batch", `{"writeKey":"wk-01234567890123456789","sentAt":"2000-01-01T01:00:00Z","context":{"a":1,"b":1},`+
		`"batch":[7,{"type":"track","timestamp":"2000-01-01T00:00:00Z","context":{"b":2},"receivedAt":"1999"}]}`), 200)
	e := k.last(t)
	received, _ := time.Parse(time.RFC3339, fmt.Sprint(e["receivedAt"]))
	derived, _ := time.Parse(time.RFC3339, fmt.Sprint(e["derived_time"]))
	if fmt.Sprint(e["context"]) != "map[a:1 b:2]" || received.Sub(derived) != time.Hour || len(k.kept) != 3 {
		t.Errorf("stored %s", k.payloads())
	}
	if stored := fmt.Sprint(k.payloads()); strings.Contains(stored, "wk-01") || !strings.Contains(stored, `"type":"page"`) {
		t.Errorf("stored %s", stored)
	}
}

func TestSegmentChangesNoValueAndKeepsNoUnreadAddress(t *testing.T) {
	const body = `{"writeKey":"production","context":{"ip":"203.0.113.7"},"sentAt":"0001-01-01T00:00:00Z","batch":[` +
		`{"timestamp":"junk"},{"messageId":"","env":"production","timestamp":"2000-01-01T00:00:00"}]}`
	for more, want := range map[string]string{"": "map[] <nil>", ", ip: string": "map[ip:203.0.113.7] 203.0.113.7"} {
		h, k := speaking(t, "protocol: segment", more)
		expect(t, ask(h, "POST", "/v1/b", body), 200)
		if e := k.last(t); fmt.Sprint(e["context"], " ", e["ip"]) != want || e["messageId"] != nil || e["env"] != "production" ||
			e["derived_time"] != "2000-01-01T00:00:00Z" || strings.Contains(k.payloads()[0], "derived_time") {
			t.Errorf("stored %s", k.payloads())
		}
	}
}

func TestADeliveryThatIsDedupedByItsHeaderIsNotSplit(t *testing.T) {
	h, k := speaking(t, "verify: none}\ndedupe: {key: id, time: at, within: 1d",
		", id: {type: string, meta: headers.webhook-id}, at: timestamp")
	if expect(t, ask(h, "POST", "/", `[{"a":1},{"a":2}]`), 200); len(k.kept) != 1 {
		t.Errorf("stored %s", k.payloads())
	}
}

func TestACloudEventsDataCannotAddToIt(t *testing.T) {
	h, k := speaking(t, "protocol: cloudevents", "")
	for _, c := range [][3]string{
		{"application/json", `1,"id":"other"`, `"data":1,"id":"other"`}, {"text/plain", "é", `"data":"é"}`},
		{"application/gzip", "\x1f\x8b", `"data_base64":"H4s="}`},
	} {
		expect(t, ask(h, "POST", "/", c[1], "Ce-Id: 1", "Content-Type: "+c[0]), 200)
		if got := k.payloads()[len(k.kept)-1]; !strings.HasSuffix(got, c[2]) {
			t.Errorf("%q became %s", c[1], got)
		}
	}
}

func TestSignaturesOfSlackShopifyAndPublicKeys(t *testing.T) {
	const body, challenge = `{"a":1}`, `{"type":"url_verification","challenge":"<b>"}`
	now, old := fmt.Sprint(time.Now().Unix()), fmt.Sprint(time.Now().Unix()-3600)
	mac := func(text string) []byte {
		m := hmac.New(sha256.New, []byte("wk-01234567890123456789"))
		m.Write([]byte(text))
		return m.Sum(nil)
	}
	slack := func(at, signed string) []string {
		return []string{"X-Slack-Request-Timestamp: " + at, fmt.Sprintf("X-Slack-Signature: v0=%x", mac("v0:"+at+":"+signed))}
	}
	h, k := speaking(t, "verify: slack, secret_env: KEY", "")
	expect(t, ask(h, "POST", "/", body, slack(now, body)...), 200)
	expect(t, ask(h, "POST", "/", body, slack(old, body)...), 401)
	expect(t, ask(h, "POST", "/", challenge, slack(now, body)...), 401)
	if w := ask(h, "POST", "/", challenge, slack(now, challenge)...); w.Body.String() != `{"challenge":"\u003cb\u003e"}`+"\n" ||
		len(k.kept) != 1 {
		t.Errorf("the challenge got %s, and %d records are stored", w.Body, len(k.kept))
	}

	h, _ = speaking(t, "verify: shopify, secret_env: KEY", "")
	shopify := "X-Shopify-Hmac-Sha256: " + base64.StdEncoding.EncodeToString(mac(body))
	expect(t, ask(h, "POST", "/", body, shopify), 200)
	expect(t, ask(h, "POST", "/", "{}", shopify), 401)

	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	t.Setenv("PUBLIC", "whpk_"+base64.StdEncoding.EncodeToString(private[ed25519.SeedSize:]))
	h, _ = speaking(t, "verify: standard-webhooks, secret_env: PUBLIC", "")
	signed := []string{"Webhook-Id: m", "Webhook-Timestamp: " + now,
		"Webhook-Signature: v1a," + base64.StdEncoding.EncodeToString(ed25519.Sign(private, []byte("m."+now+"."+body)))}
	expect(t, ask(h, "POST", "/", body, signed...), 200)
	expect(t, ask(h, "POST", "/", "{}", signed...), 401)
}

func FuzzProtocols(f *testing.F) {
	f.Add(`{"data":[{"e":"pv","ip":1},2],"context":{"a":1},"sentAt":1,"batch":[{"context":{"\u0061":2}},null]}`)
	f.Fuzz(func(t *testing.T, body string) {
		for protocol := range protocols {
			h, k := speaking(t, "protocol: "+protocol, ", ip: string")
			if w := ask(h, "POST", "/v1/b", body); w.Code >= 500 || w.Code != 200 && k.kept != nil {
				t.Fatalf("%s answers %d, and has stored %s", protocol, w.Code, k.payloads())
			}
			for _, record := range k.payloads() {
				if json.Valid([]byte(body)) && !json.Valid([]byte(record)) {
					t.Fatalf("%s makes %s of %s", protocol, record, body)
				}
			}
		}
	})
}
