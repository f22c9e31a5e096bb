package contract

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Listen says which HTTP requests are taken.
type Listen struct {
	// Address is where `sluice run` listens for the stream, or empty.
	Address string
	// Protocol is empty for plain POSTs. Origins is nil unless the contract limits them.
	Protocol string
	Origins  []string
	// Verify is a scheme or none, or empty if the contract does not say.
	Verify string
	// SecretEnv names the variables with the secrets, of which any may match.
	SecretEnv []string
	// Header holds the signature of hmac-sha256.
	Header string
	// MaxBytes bounds a body, after any decompression.
	MaxBytes, MaxInFlight int
	// Timeout bounds a request, and Tolerance the age of a signature.
	Timeout, Tolerance time.Duration
	Line               int
}

// Alerts says what a follower reports, and where to. A zero duration turns its alert off.
type Alerts struct {
	// The webhook's URL is in Webhook, or in the variable WebhookEnv. With neither, alerts are only logged.
	Webhook, WebhookEnv string
	// Format is json or slack.
	Format                              string
	FailureRate                         *FailureRate
	NewFingerprint, NewKey, FailedAudit bool
	StalledSource, StalledCommit        time.Duration
	Line                                int
}

// FailureRate is a limit on the share of dead letters within a window.
type FailureRate struct {
	Above     float64
	Window    time.Duration
	MinEvents int
	OnBreach  Breach
	// ThrottleTo is in events a second.
	ThrottleTo int
	BufferFor  time.Duration
}

// Breach is what a follower does while too many events fail.
type Breach string

// The choices on a breach.
const (
	GoOn     Breach = "go_on"
	Throttle Breach = "throttle"
	Buffer   Breach = "buffer"
)

// Retention says how long things are kept. Zero is for ever.
type Retention struct {
	Closed, Open, Archive, Snapshots time.Duration
}

const day = 24 * time.Hour

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4})([dw])(.*)$`)

// ParseDuration reads what time.ParseDuration does, and days or weeks before that, as in 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	var days int
	if match := daysOrWeeks.FindStringSubmatch(text); match != nil {
		if days, _ = strconv.Atoi(match[1]); match[2] == "w" {
			days *= 7
		}
		text = "0s" + match[3]
	}
	rest, err := time.ParseDuration(text)
	if sum := time.Duration(days)*day + rest; err == nil && rest >= 0 && sum >= 0 {
		return sum, nil
	}
	return 0, errors.New("expected a duration such as 30s, 2h or 7d")
}

// ParseShare reads 5% or 0.05.
func ParseShare(text string) (float64, error) {
	digits, isPercent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if isPercent {
		share /= 100
	}
	if isPlain := share < 1 || isPercent && share == 1; err != nil || share < 0 || !isPlain {
		return 0, errors.New("expected a share such as 5%")
	}
	return share, nil
}

func (l *loader) duration(e entry) time.Duration {
	d, err := ParseDuration(l.text(e.value, e.key))
	if err != nil || d == 0 {
		l.failf(e.line, "%s must be a duration above 0, such as 30s, 2h or 7d", e.key)
	}
	return d
}

func (l *loader) count(e entry) int {
	n, err := strconv.ParseInt(strings.ReplaceAll(l.text(e.value, e.key), "_", ""), 10, 32)
	if err != nil || n < 1 {
		l.failf(e.line, "%s must be a whole number above 0", e.key)
	}
	return int(n)
}

func (l *loader) size(e entry) int {
	size, err := humanize.ParseBytes(strings.ReplaceAll(l.text(e.value, e.key), "_", ""))
	if err != nil || size < 1 || size > recordBytesCeiling {
		l.failf(e.line, "%s must be a size from 1 to 512MiB, such as 1000000 or 16MiB", e.key)
	}
	return int(size)
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// variable does not quote what it refuses, which may be the secret itself.
func (l *loader) variable(e entry) string {
	if !variableName.MatchString(l.text(e.value, e.key)) {
		l.failf(e.line, "%s takes the name of an environment variable, and not its value", e.key)
	}
	return e.value.Value
}

func (l *loader) webAddress(e entry, instead string) string {
	switch address, err := url.Parse(l.text(e.value, e.key)); {
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "":
		l.failf(e.line, "%s must be a URL, such as http://localhost:8081", e.key)
	case address.User != nil || address.RawQuery != "":
		l.failf(e.line, "a contract travels with its job, so it must hold no secret; %s instead", instead)
	}
	return e.value.Value
}

func (l *loader) listen(e entry, to *Listen) {
	to.Line = e.line
	entries := l.options(e.value, "listen", "listen")
	for _, e := range entries {
		switch e.key {
		case "address":
			to.Address = l.text(e.value, e.key)
			if _, _, err := net.SplitHostPort(to.Address); err != nil {
				l.failf(e.line, "address must be HOST:PORT, such as 127.0.0.1:8081")
			}
		case "verify":
			to.Verify = l.choice(e, "github", "stripe", "standard-webhooks", "slack", "shopify", "hmac-sha256", "bearer", "none")
		case "protocol":
			to.Protocol = l.choice(e, Snowplow, Segment, CloudEvents)
		case "origins":
			to.Origins = l.origins(e)
		case "secret_env":
			for _, item := range l.list(e.value) {
				to.SecretEnv = append(to.SecretEnv, l.variable(entry{e.key, item.Line, item}))
			}
		case "header":
			to.Header = l.text(e.value, e.key)
		case "max_bytes":
			to.MaxBytes = l.size(e)
		case "max_in_flight":
			to.MaxInFlight = l.count(e)
		case "timeout":
			to.Timeout = l.duration(e)
		case "tolerance":
			to.Tolerance = l.duration(e)
		}
	}
	switch verifies := to.Verify != "" && to.Verify != "none"; {
	case verifies && to.SecretEnv == nil:
		l.failf(e.line, "verify needs a secret; add `secret_env: [NAME]`")
	case !verifies && to.SecretEnv != nil && !to.HasWriteKeys():
		l.failf(e.line, "secret_env would go unused; add how to verify, as in `verify: github`")
	case to.Header != "" && to.Verify != "hmac-sha256":
		l.failf(e.line, "header is for `verify: hmac-sha256`")
	}
}

func (l *loader) alerts(e entry) *Alerts {
	a := &Alerts{Format: "json", FailedAudit: true, Line: e.line}
	for _, e := range l.options(e.value, "alerts", "alerts") {
		switch e.key {
		case "webhook":
			a.Webhook = l.webAddress(e, "name a variable in webhook_env")
		case "webhook_env":
			a.WebhookEnv = l.variable(e)
		case "format":
			a.Format = l.choice(e, "json", "slack")
		case "failure_rate":
			a.FailureRate = l.failureRate(e)
		case "new_fingerprint":
			a.NewFingerprint = l.flag(e)
		case "new_key":
			a.NewKey = l.flag(e)
		case "stalled_source":
			a.StalledSource = l.duration(e)
		case "stalled_commit":
			a.StalledCommit = l.duration(e)
		case "failed_audit":
			a.FailedAudit = l.flag(e)
		}
	}
	if a.Webhook != "" && a.WebhookEnv != "" {
		l.failf(e.line, "give either webhook or webhook_env")
	}
	return a
}

func (l *loader) failureRate(e entry) *FailureRate {
	r := &FailureRate{Window: 5 * time.Minute, MinEvents: 100, OnBreach: GoOn, ThrottleTo: 100, BufferFor: 15 * time.Minute}
	entries := l.options(e.value, "failure_rate", "failure_rate")
	l.require(entries, e.line, "failure_rate", "above: 5%")
	for _, e := range entries {
		switch e.key {
		case "above":
			var err error
			if r.Above, err = ParseShare(l.text(e.value, e.key)); err != nil {
				l.failf(e.line, "cannot read above; %v", err)
			}
		case "window":
			r.Window = l.duration(e)
		case "min_events":
			r.MinEvents = l.count(e)
		case "on_breach":
			r.OnBreach = Breach(l.choice(e, string(GoOn), string(Throttle), string(Buffer)))
		case "throttle_to":
			r.ThrottleTo = l.count(e)
		case "buffer_for":
			r.BufferFor = l.duration(e)
		}
	}
	return r
}

func (l *loader) retention(e entry, to *Retention) {
	ages := map[string]*time.Duration{
		"closed_dead_letters": &to.Closed, "open_dead_letters": &to.Open, "archive": &to.Archive, "snapshots": &to.Snapshots,
	}
	for _, e := range l.options(e.value, "retention", "retention") {
		if age := ages[e.key]; age != nil {
			*age = l.duration(e)
		}
	}
}

// BrakesOnBreach reports whether a follower slows down or holds back once too many events fail.
func (c *Contract) BrakesOnBreach() bool {
	return c.Alerts != nil && c.Alerts.FailureRate != nil && c.Alerts.FailureRate.OnBreach != GoOn
}
