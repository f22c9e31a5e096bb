//go:build integration

package integration

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/device"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/integration/harness"
)

const ordersPage = "/streams/orders"

// inShell runs a command line as a person would: in another folder, with sluice on the path.
func inShell(s *harness.Fixture, shell, line string) {
	s.Helper()
	s.Must(os.MkdirAll(s.Path("bin"), 0o777))
	self, err := os.Executable()
	s.Must(err)
	if err := os.Symlink(self, s.Path("bin/sluice")); !os.IsExist(err) {
		s.Must(err)
	}
	command := exec.CommandContext(s.Context(), shell)
	command.Dir, command.Stdin = s.TempDir(), strings.NewReader(line+"\n")
	s.Env = []string{"PATH=" + s.Path("bin") + ":" + os.Getenv("PATH")}
	s.Exits(s.Launch(command), 0)
}

// copied presses a Copy button, and returns what a paste would give. The selection, for pages without a clipboard, must be the same.
func (b *browser) copied(within string) string {
	b.Helper()
	b.value(`navigator.clipboard.writeText = (text) => { window.pasted = text; return Promise.reject(); }`)
	b.click(within + " .command button")
	text := b.value("window.pasted")
	if selected := b.value("getSelection()"); strings.TrimSuffix(selected, "\n") != text {
		b.Errorf("the selection is %q, and the clipboard has %q", selected, text)
	}
	b.value("getSelection().removeAllRanges()")
	return text
}

func TestWithBrowserACopiedCommandDoesWhatWasShown(t *testing.T) {
	const repair = ".user_id = \"it's $HOME\t\u00a0`x`\" # a comment\n| .total *= 2  # and another\n| .total += 1"
	for _, shell := range []string{"sh", "bash"} {
		s := harness.NewFixture(t)
		s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
		b := console(s).browse()
		b.open(ordersPage + "/groups/" + s.Rows("dlq")[0].Text("fingerprint") +
			"?jq=" + url.QueryEscape(strings.ReplaceAll(repair, "\t", `\t`)))
		b.click("#verdict button")
		b.sees(`[aria-label="The fact"]`, `"total": 26.00`)
		line := b.copied("main")
		inShell(s, shell, line)
		if facts := strings.Join(s.Lines("facts"), ""); !strings.Contains(facts, "\"it's $HOME\\u0009\u00a0`x`\",\"total\":26.00") {
			t.Errorf("%s ran %s, which gave %s", shell, line, facts)
		}
		b.open(ordersPage)
		b.sees("td pre", "a comment")
		if b.copied("td") != line {
			t.Errorf("the history has %s, and not %s", b.copied("td"), line)
		}
	}
}

func TestWithBrowserAFollowedTopic(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	s.Follower(topic.URL, "--commit-every", "100ms")
	topic.SendOrders(1, 10)
	b := console(s).browse()
	b.open("/")
	b.sees(".tag.good", "none open")
	b.sees("header", "Figures from")
	topic.SendOrders(10, 110)
	b.sees(".tag.bad", "10 open")
	b.click("a.card")
	b.click("td a")
	b.click("#discard")
	b.sees("dialog", "Discard 10 dead letters of orders?")
	b.value("history.back()")
	b.until(`!document.querySelector("dialog")`)

	b.click("td a")
	b.sees("#verdict", "of 10 tried")
	b.tabTo("jq")
	b.press(".total = 1")
	b.click("#discard")
	topic.SendOrders(110, 1110)
	b.sees("#discard", "Discard 110")
	b.press("only those" + kb.Enter)
	b.sees("dialog", "Discarded\n10\nStill open\n0")
	b.press(kb.Escape)
	b.sees("#replay", "Replay 100")
	b.until(`document.getElementById("jq").value === ".total = 1"`)

	b.click("#replay")
	s.Contract(harness.OrdersYAML + "unknown: reject")
	b.click("dialog button.primary")
	b.sees("dialog", "the contract has changed")
	if said := strings.ReplaceAll(b.complaints.String(),
		"Failed to load resource: the server responded with a status of 412 (Precondition Failed)\n", ""); said != "" {
		t.Errorf("the browser complained:\n%s", said)
	}
}

func TestWithBrowserARemoteCatalog(t *testing.T) {
	s := harness.NewFixture(t)
	at := startMinIO(s)
	s.UseCatalog(startREST(s, at), at.root+"/side", at.options...)
	s.Ingest(90, 10, s.Write("in", harness.Orders(0, 100)))
	b := console(s).browse()
	b.open(ordersPage)
	b.click("td a")
	b.sees("#verdict", "of 10 tried")
	s.Replay(4, 6, "--all", "--jq", "select(.order_id < 40) | "+harness.AddUser)
	b.sees("#verdict", "of 6 tried")
	b.open(ordersPage)
	b.click("#replay-all")
	b.click("dialog button.primary")
	b.sees("dialog", "Failed again\n6\nStill open\n6")
	b.press(kb.Escape)
	b.server.Kill()
	b.sees("#trouble", "not up to date. The console does not answer")
}

func TestWithBrowserEachStateOfAStream(t *testing.T) {
	s := harness.NewFixture(t)
	b := console(s).browse()
	b.open("/")
	b.sees("a.card", "never ran")
	b.sees("a.card", "no ledger shop.orders_ledger in the warehouse "+s.Path("warehouse"))
	b.until(`!document.querySelector(".tag.good")`)
	b.open(ordersPage + "?range=soon")
	b.sees(".alert", `the range cannot be "soon"`)

	s.LeaveOldLetters(harness.Order(10), harness.Order(20))
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	b.open(ordersPage + "?range=1h")
	b.sees("main", "Events in the last 1h")
	b.sees(".figures", "Facts at first try\n9\nSkipped\n0\nFailed\n1\nOpen dead letters\n1")
	b.sees("main", "2 more are open")
	b.click("#replay-all")
	b.sees("dialog", "Replay 1 dead letter of orders?\n\nOnly those that failed in the last 1h")
	b.open(ordersPage)
	b.click("td a")
	b.sees("h1", "Missing required fields")
	b.click(`.ranges a[href$="1h"]`)
	b.sees("h1", "2 open dead letters, and none of them failed in the last 1h")

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	defer silent.Close()
	s.UseCatalog("http://"+silent.Addr().String(), "")
	b = console(s).browse()
	b.open("/")
	b.sees("a.card", "no answer yet from the catalog http://"+silent.Addr().String())
	b.click("a.card")
	b.sees("main", "Waiting for the catalog")
}

func TestWithBrowserOddPayloads(t *testing.T) {
	s := harness.NewFixture(t)
	long := fmt.Sprintf(`{"order_id":1,"user_id":"u","pad":%q,"total":"much","event_ts":1700000000000}`, strings.Repeat("x ", 450_000))
	s.Ingest(0, 3, s.Write("in", long+"\n{\"order_id\":2,\"a\":\"\xff\xfe\"}\n{\"order_id\":3,\"a\":\"\u202eabc\",\"שלום\":12}\n"))
	b := console(s).browse()
	for _, letter := range s.Rows("dlq") {
		b.open(ordersPage + "/letters/" + letter.Text("id"))
		switch payload := `[aria-label="Payload"]`; {
		case letter.Text("source_offset") == "0":
			b.sees(payload+" mark", `"much"`)
			b.until(`((mark, pre) => mark.top > pre.top && mark.bottom < pre.bottom)(...["mark", "pre.payload"].map((e) => document.querySelector(e).getBoundingClientRect()))`)
		case letter.Text("error_type") == "PARSE_ERROR":
			b.sees(payload, `\xff\xfe`)
			s.Says(0, []string{`\xff\xfe`}, "dlq show", letter.Text("id"))
		default:
			b.sees(payload, `\u202eabc`)
			b.sees(payload+" bdi", "שלום")
		}
	}
	b.tabTo("jq")
	b.press(".a = 1 | nope(2)")
	b.sees(".alert", "line 1, column 10")
	b.sees(`[aria-label="The mistake"] mark`, "nope")
}

func TestWithBrowserOnAPhone(t *testing.T) {
	s := harness.NewFixture(t)
	name := strings.Repeat("a_long_name", 8)
	s.Write("c.yaml",
		fmt.Sprintf("name: %[1]s\ntables: {facts: shop.%[1]s, dead_letters: shop.%[1]s_dlq}\nfields: {id: long}\nunknown: reject\n", name))
	var events strings.Builder
	for n := range 20 {
		fmt.Fprintf(&events, `{"id":1,"%s_%c":1}`+"\n", name, 'a'+n)
	}
	s.Ingest(0, 20, s.Write("in", events.String()))
	b := console(s).browse()
	b.do(chromedp.Emulate(device.IPhoneSE))
	fits := func(selector, text string) {
		t.Helper()
		b.sees(selector, text)
		b.until("document.documentElement.scrollWidth <= 320 && [...document.querySelectorAll('.scroll')].every((e) => e.scrollWidth <= e.clientWidth)")
	}
	b.open("/")
	fits("a.card", "20 open")
	b.click("a.card")
	fits("main", "Groups of failures")
	b.value(
		`["pointerdown", "pointerleave"].map((name) => chart.dispatchEvent(new PointerEvent(name, {pointerType: "touch", clientX: 200})))`)
	b.sees(".reading", " from ")
	b.value("scrollTo(0, 500)")
	b.click("td a")
	fits("#verdict", "tried")
	b.until("scrollY === 0")
	b.value("history.back()")
	b.sees("main", "Groups of failures")
	b.until("scrollY === 500")
}
