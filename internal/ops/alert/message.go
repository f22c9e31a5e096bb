// Package alert decides when a stream has an incident, and tells a webhook of its start and its end.
package alert

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/batch/failure"
)

// Kind is an alert's key in the contract. UnreadableSource has none, and is always on.
type Kind string

// The kinds of alert.
const (
	FailureRate      Kind = "failure_rate"
	NewFingerprint   Kind = "new_fingerprint"
	NewKey           Kind = "new_key"
	StalledSource    Kind = "stalled_source"
	StalledCommit    Kind = "stalled_commit"
	FailedAudit      Kind = "failed_audit"
	UnreadableSource Kind = "unreadable_source"
)

// Persistent lists the kinds that fire until they clear. A new fingerprint or key is only announced.
var Persistent = []Kind{FailureRate, StalledSource, StalledCommit, FailedAudit, UnreadableSource}

// The statuses of a message.
const (
	Firing   = "firing"
	Resolved = "resolved"
)

// Message is what a webhook gets. It has counts and places, and nothing of any event.
type Message struct {
	// ID stays the same when a delivery is repeated.
	ID      string `json:"id"`
	Stream  string `json:"stream"`
	Alert   Kind   `json:"alert"`
	Status  string `json:"status"`
	Summary string `json:"summary"`
	// Since is when the incident began to fire.
	Since        time.Time     `json:"since"`
	Time         time.Time     `json:"time"`
	Fingerprints []Fingerprint `json:"fingerprints,omitempty"`
	Problems     []string      `json:"problems,omitempty"`
	Keys         []UnreadKey   `json:"keys,omitempty"`
}

// Fingerprint is a way to fail that is new.
type Fingerprint struct {
	Fingerprint string       `json:"fingerprint"`
	Type        failure.Type `json:"error_type"`
}

// listed bounds the fingerprints and problems of a message.
const listed = 10

// slackText keeps a file's name from being a mention or a link, or from ending the block of code that it is in.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

func (m *Message) encode(format string) ([]byte, error) {
	if format != "slack" {
		return json.Marshal(m)
	}
	text := fmt.Sprintf("*%s* `%s` on `%s`: %s",
		strings.ToUpper(m.Status), m.Alert, slackText.Replace(m.Stream), slackText.Replace(m.Summary))
	var details []string
	for _, f := range m.Fingerprints {
		details = append(details, f.Fingerprint+" "+string(f.Type))
	}
	for _, k := range m.Keys {
		details = append(details, k.Path)
	}
	if details = append(details, m.Problems...); details != nil {
		text += "\n```\n" + slackText.Replace(strings.Join(details, "\n")) + "\n```"
	}
	return json.Marshal(map[string]string{"text": text})
}
