//go:build integration

package integration

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/integration/harness"
)

const chart = "../deploy/helm/sluice"

// manifest has the parts of a rendered object that the test uses.
type manifest struct {
	Kind string
	Data map[string]string
	Spec struct {
		Groups   []any
		Template struct {
			Spec struct {
				Containers []struct {
					Args      []string
					Liveness  probe `yaml:"livenessProbe"`
					Readiness probe `yaml:"readinessProbe"`
				}
			}
		}
	}
}

type probe struct {
	Get struct{ Path string } `yaml:"httpGet"`
}

func TestWithHelmTheChartRendersACommandThatRuns(t *testing.T) {
	s, helm := harness.NewFixture(t), harness.Tool(t, "helm/bin/helm")
	s.Contract(harness.OrdersYAML + "source: " + s.Write("in", harness.Orders(0, 10)) + "\n")
	values := []string{
		chart, "--set-file", `contracts.orders\.yaml=` + s.Path("c.yaml"), "--set", "warehouse=/data/warehouse,prometheus.enabled=true",
		"--set", "console.enabled=true,secretEnv={tokens},secretFiles={kafka},ports.events=8081,args={--commit-every=100ms}",
	}
	outputOf(s, exec.Command(helm, "lint", "--strict", chart))
	outputOf(s, exec.Command(helm, append([]string{"lint", "--strict"}, values...)...))
	objects := map[string]manifest{}
	rendered := yaml.NewDecoder(strings.NewReader(outputOf(s, exec.Command(helm, append([]string{"template", "lake"}, values...)...))))
	for {
		var m manifest
		err := rendered.Decode(&m)
		if errors.Is(err, io.EOF) {
			break
		}
		s.Must(err)
		objects[m.Kind] = m
	}
	rules, err := yaml.Marshal(map[string]any{"groups": objects["PrometheusRule"].Spec.Groups})
	s.Must(err)
	if said := outputOf(s, exec.Command(harness.Tool(t, "prometheus/bin/promtool"), "check",
		"rules", s.Write("rules", string(rules)))); strings.Contains(said, " 0 rules") {
		t.Error(said)
	}

	// A ConfigMap's files are links into a hidden folder.
	s.Write("contracts/..data/orders.yaml", objects["ConfigMap"].Data["orders.yaml"])
	s.Must(os.Symlink("..data/orders.yaml", s.Path("contracts/orders.yaml")))
	container := objects["Deployment"].Spec.Template.Spec.Containers[0]
	here := strings.NewReplacer("/etc/sluice", s.Dir, "/data", s.Dir, ":9464", "127.0.0.1:0", ":8080", "127.0.0.1:0")
	for i, arg := range container.Args {
		container.Args[i] = here.Replace(arg)
	}
	p := s.Launch(exec.Command(os.Args[0], container.Args...))
	s.AwaitFacts(9)
	s.AwaitRoute(p, container.Liveness.Get.Path, "ok")
	s.AwaitRoute(p, container.Readiness.Get.Path, "ok")
	s.AwaitRoute(p, "/metrics", "sluice_contract_ok{")
	s.AwaitText(&p.Said, "The console is at")

	for _, unsafe := range []string{
		"persistence.enabled=false", "warehouse=../tmp/tables", "catalog=sqlite:////tmp/c.db",
		"ports.a_b=1", "console.enabled=true", "contracts.a.name=a",
	} {
		if said, err := exec.Command(helm, "template", chart, "--set", unsafe).CombinedOutput(); !strings.Contains(string(said),
			"execution error") {
			t.Errorf("%s gave %v:\n%s", unsafe, err, said)
		}
	}
}
