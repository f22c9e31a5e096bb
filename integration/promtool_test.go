//go:build integration

package integration

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestWithPromtool(t *testing.T) {
	s, topic, promtool := newFixture(t), fakeBroker(t).topic(1), tool(t, "prometheus/bin/promtool")
	s.output(exec.Command(promtool, "test", "rules", "../examples/prometheus/alerts_test.yml"))
	topic.sendOrders(0, 100)
	p := s.watched(topic.url, "--audit-every", "200ms", "--maintain-every", "200ms")
	scrape := s.awaitRoute(p, "/metrics", "sluice_last_commit", "sluice_audit_ok", "sluice_lag_offsets", "sluice_last_upkeep", "go_goroutines")
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(scrape)
	s.output(check)
	rules, err := os.ReadFile("../examples/prometheus/alerts.yml")
	s.must(err)
	for _, name := range regexp.MustCompile(`sluice_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(scrape, "\n"+name+"{") {
			t.Errorf("the rules name %s, which is not served", name)
		}
	}
}
