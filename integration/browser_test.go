//go:build integration

package integration

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/integration/harness"
)

// browser is a tab of Chromium on a console.
type browser struct {
	*served
	tab context.Context
	// complaints has a line for each error in the page, and for each request to another origin.
	complaints harness.Output
}

func (c *served) browse() *browser {
	c.Helper()
	b := &browser{served: c}
	b.tab = openTab(c.T, b.hear)
	return b
}

func openTab(t *testing.T, hear func(event any)) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Tool(t, "chromium")), chromedp.WindowSize(1280,
			900), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("no-sandbox", os.Getuid() == 0), // root cannot have one
		// The browser's own services must reach nothing.
		chromedp.Flag("disable-background-networking",
			true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-pings", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(hear))
	t.Cleanup(cancel)
	return ctx
}

func (b *browser) hear(event any) {
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, b.url+"/") {
			fmt.Fprintln(&b.complaints, "a request for", e.Request.URL)
		}
	case *runtime.EventExceptionThrown:
		fmt.Fprintln(&b.complaints, e.ExceptionDetails.Text, e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		fmt.Fprintln(&b.complaints, "a call of console", e.Type)
	case *log.EventEntryAdded:
		// A pause in typing previews an unfinished expression, which is refused.
		isTyping := strings.HasSuffix(e.Entry.URL, "/preview") && strings.Contains(e.Entry.Text, "400")
		if e.Entry.Level == log.EntryLevelError && !isTyping {
			fmt.Fprintln(&b.complaints, e.Entry.Text)
		}
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.Must(chromedp.Do(b.tab, steps...))
}

func (b *browser) value(expression string) string {
	b.Helper()
	text, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	b.Must(err)
	return text
}

// until does not use chromedp.Poll, which compiles a text in the page, against the page's policy.
func (b *browser) until(expression string) {
	b.Helper()
	for deadline := time.Now().Add(30 * time.Second); b.value(expression) != "true"; time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("waited in vain for %s on:\n%s\n%s", expression, b.value("document.body.innerText"), &b.complaints)
		}
	}
}

func (b *browser) sees(selector, text string) {
	b.Helper()
	b.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some((e) => e.innerText.includes(%q))", selector, text))
}

func (b *browser) press(keys string) {
	b.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until the focus is on something whose id, label or text has these words.
func (b *browser) tabTo(words string) {
	b.Helper()
	for range 60 {
		b.press(kb.Tab)
		if strings.Contains(b.value(`((e) => e.matches("body, main") ? "" : [e.id, e.ariaLabel, e.innerText])(document.activeElement)`),
			words) {
			return
		}
	}
	b.Fatalf("Tab does not reach %q on:\n%s", words, b.value("document.body.innerText"))
}

// click waits for an element. It does not go by the element's place, which a page that follows the tables may change.
func (b *browser) click(selector string) {
	b.Helper()
	b.until(fmt.Sprintf("((e) => !!e && !e.disabled && (e.click(), true))(document.querySelector(%q))", selector))
}

func (b *browser) open(link string) {
	b.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(b.url+"/#"+link))
}

func (b *browser) choose(words string) {
	b.Helper()
	b.tabTo(words)
	b.press(kb.Enter)
}

func TestWithBrowserFromFailureToFacts(t *testing.T) {
	// Each is a value, or a key and so a part of a message. Were it markup, it would run or load something.
	const markup = `<img src=http://127.0.0.1:1/x onerror=window.ran=1><script>window.ran=1</script>`
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "unknown: reject\n")
	text := harness.Order(1) + fmt.Sprintf(`{"order_id":2,"user_id":"u","total":1,"event_ts":1700000000000,%q:1}`+"\n", markup)
	for n := 3; n < 6; n++ {
		text += fmt.Sprintf(`{"order_id":%d,"userId":%q,"total":1.5,"event_ts":1700000000000}`+"\n", n, markup)
	}
	s.Ingest(1, 4, s.Write("in.jsonl", text))
	b := console(s).browse()
	staysText := func(selector string) {
		t.Helper()
		b.sees(selector, markup)
		b.until(`!window.ran && !document.querySelector("main img, main script")`)
	}

	b.do(chromedp.Navigate(b.url))
	b.sees("main", "4 open")
	b.choose("orders")
	b.sees("main", "Groups of failures")
	b.tabTo("chart")
	b.press(kb.ArrowLeft)
	b.sees("main [role=status]", " from ")
	b.choose("$.user_id")
	b.sees("#verdict", "Recovers 3 of 3") // the suggested cure
	staysText(`[aria-label="The fact"]`)

	b.tabTo("jq")
	b.do(chromedp.KeyEvent("a", chromedp.KeyModifiers(kb.ModifierCtrl)))
	b.press(".total =")
	b.sees(".alert", "cannot use the jq expression")
	b.press(" 2")
	b.sees("#verdict", "Recovers 0 of 3")
	b.press(" | .user_id = .userId | del(.userId)")
	b.sees("#verdict", "Recovers 3 of 3")
	b.sees(`[aria-label="After"] .changed`, `"total": 2`)

	// The link has the repair, and does not run it.
	link := b.value("location.href")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	b.sees("#verdict", "Try the repair")
	b.tabTo("Try the repair")
	b.until(`!performance.getEntriesByType("resource").some((e) => e.name.endsWith("/preview"))`)
	b.press(kb.Enter)
	b.sees(`[aria-label="After"] .changed`, `"total": 2`)

	b.choose("Replay 3")
	b.sees("dialog", "Replay 3 dead letters of orders?")
	b.press(kb.Escape)
	b.until(`!document.querySelector("dialog") && document.activeElement.id === "replay"`)
	s.Has("facts", "order_id", "1")
	b.press(kb.Enter)
	b.sees("dialog", "Replay 3 dead letters of orders?")
	b.do(chromedp.Click(chromedp.CSS("dialog button.primary")))
	b.sees("dialog", "Recovered\n3")
	s.Has("facts", "total", "12.50", "2.00", "2.00", "2.00")
	s.Has("facts", "user_id", "u1", markup, markup, markup)
	b.press(kb.Enter)
	b.sees("h1", "No dead letter of this group is open")

	b.choose("Back to orders")
	b.sees("td pre", "del(.userId)")
	b.click("td a")
	b.sees("#verdict", "of 1 tried")
	b.click("main a.mono")
	b.sees("h1", "Dead letter")
	staysText(`[aria-label="Payload"]`)
	b.choose("Discard 1")
	b.sees("dialog", "Discard 1 dead letter of orders?")
	b.press(markup + kb.Enter)
	b.sees("dialog", "Discarded\n1")
	b.press(kb.Escape)
	b.sees(".tag", "discarded")
	staysText(".details")
	s.Has("dlq", "status", "discarded", "recovered", "recovered", "recovered")

	var grounds []string
	for _, theme := range []string{"light", "dark"} {
		b.do(chromedp.Click(chromedp.ID("theme")))
		b.sees("#theme", theme)
		grounds = append(grounds, b.value("getComputedStyle(document.body).backgroundColor"))
	}
	if len(slices.Compact(grounds)) != 2 {
		t.Errorf("both themes have the ground %s", grounds[0])
	}
	if said := b.complaints.String(); said != "" {
		t.Errorf("the browser complained:\n%s", said)
	}
}

func TestWithBrowserACancel(t *testing.T) {
	b := consoleOnOrders(t).browse()
	b.do(chromedp.Navigate(b.url + "/#/streams/orders"))
	b.sees("main", "Groups of failures")
	b.startRun(`{"action":"replay","pick":{"since":"2000-01-01T00:00:00Z"},"repair":{"jq":%q}}`, endlessJQ)
	b.sees("#run", "The replay in orders is under way")
	b.click("#show-run")
	b.sees("dialog", "10 of 10 dead letters read")
	b.choose("Cancel the rest")
	b.choose("Hide")
	b.sees("#run", "was cancelled")
	b.click("#show-run")
	b.sees("dialog", "Still open\n10")
	b.HoldsOrders(100, false)
}

func TestWithBrowserRoutesAndUnreadKeys(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed("fields: {id: long}\nroute: {by: type, others: 'shop.{route}'}")
	s.Ingest(1, 1, s.Write("in.jsonl", `{"id":1,"type":"<b>Paid</b>","coupon":"a"}`+"\n"+`{"ID":2,"type":"Seen"}`+"\n"))
	b := console(s).browse()
	b.do(chromedp.Navigate(b.url + "/#/streams/orders"))
	for _, text := range []string{"shop.b_paid_b", "made on demand", "<b>Paid</b>", "$.coupon"} {
		b.sees("main", text)
	}
	b.choose("$.id")
	b.sees("main", "Seen")
}

func TestWithBrowserAToken(t *testing.T) {
	const token = "zwölf-Boxkämpfer-日本語"
	t.Setenv("SLUICE_CONSOLE_TOKEN", token)
	b := consoleOnOrders(t, "--read-only").browse()
	b.do(chromedp.Navigate(b.url + "/#/streams/orders"))
	b.sees("h1", "needs its token")
	b.press("wrong" + kb.Enter)
	b.sees(".alert", "not the console's token")
	b.press(token + kb.Enter)
	b.sees("header", "read-only")
	b.sees("main", "Groups of failures")
	b.choose("$.user_id")
	b.sees("#verdict", "Recovers 0 of 10")
	b.until(`!document.querySelector("#replay, #discard")`)
	// This also shows that the other test would hear of an error.
	if said := b.complaints.String(); strings.Count(said, "401") != 2 || strings.Count(said, "\n") != 2 {
		t.Errorf("the browser did not complain of just the two refusals:\n%s", said)
	}
}

func TestWithBrowserADaemonsStreamsAndASearchOnAPhone(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(strings.Replace(harness.OrdersYAML, "user_id: string", "user_id: {type: string, private: true}", 1) + "source: in\n")
	s.Write("in/a", harness.Orders(10, 20)+`{"coupon":7,`+harness.Order(21)[1:])
	s.Ingest(10, 1)
	s.Replay(1, 0, "--all", "--jq", ".user_id = .order_id | .user_id |= tostring")
	broken := s.Write("broken.yaml", "fields: [")
	b := consoleOf(s, s.Start("run", broken, "--console", "127.0.0.1:0", "--audit-every", "1s", "--commit-every", "200ms")).browse()
	b.do(chromedp.EmulateViewport(375, 700), chromedp.Navigate(b.url))
	fits := func() {
		t.Helper()
		b.until("document.documentElement.scrollWidth <= 375")
	}
	for _, text := range []string{"broken.yaml", "Rate", "Lag\nnone", "Complete through\njust now", "Last audit\npassed"} {
		b.sees("main", text)
	}
	fits()
	b.choose("orders")
	b.sees("main", "has landed, as a fact or a dead letter")
	b.sees("main .command", "coupon: {type: long, optional: true}")
	b.choose("3 tables")
	b.sees("main", "shop.orders_ledger")
	fits()
	s.Append("in/a", harness.Order(30))
	b.sees("main", "1 open")

	search := func(query string) {
		t.Helper()
		b.open("/")
		b.sees("main", "broken.yaml")
		b.tabTo("Find an event")
		b.press(query + kb.Enter)
	}
	search("order_id = 10")
	for _, text := range []string{"1 fact and 1 dead letter", "in/a, at offset 0", "$.user_id", "picked by replay", "recovered"} {
		b.sees("main", text)
	}
	fits()
	search("user_id=u17")
	b.sees("main", `"user_id": "***"`)
	search(`"u17"`) // a part of a private value finds nothing
	b.sees("main", "Nothing matches")
	search("orderid=1")
	b.sees("main [role=alert]", "order_id")
	if complaints := b.complaints.String(); complaints != "" {
		t.Error(complaints)
	}
}
