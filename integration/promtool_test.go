//go:build integration

package integration

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestWithPromtool(t *testing.T) {
	s, topic, promtool := harness.NewFixture(t), harness.FakeBroker(t).Topic(1), harness.Tool(t, "prometheus/bin/promtool")
	outputOf(s, exec.Command(promtool, "test", "rules", chart+"/alerts_test.yml"))
	topic.SendOrders(0, 100)
	p := s.Watched(topic.URL, "--audit-every", "200ms", "--maintain-every", "200ms")
	scrape := s.AwaitRoute(p, "/metrics", "sluice_last_commit", "sluice_audit_ok",
		"sluice_lag_offsets", "sluice_last_upkeep", "go_goroutines")
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(scrape)
	outputOf(s, check)
	rules, err := os.ReadFile(chart + "/alerts.yml")
	s.Must(err)
	for _, name := range regexp.MustCompile(`sluice_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(scrape, "\n"+name+"{") && name != "sluice_contract_ok" { // only `run` has that one
			t.Errorf("the rules name %s, which is not served", name)
		}
	}
}
