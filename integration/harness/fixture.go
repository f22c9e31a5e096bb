// Package harness runs sluice's commands in a scratch folder, and reads the tables that they leave.
package harness

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/cli"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/runners"
)

// Main is the TestMain of each package that uses the harness.
func Main(m *testing.M) {
	if os.Getenv(AsSluice) != "" || runners.IsWorker(os.Args[1:]) {
		injectFaults()
		os.Exit(cli.Main())
	}
	// No cloud client may go looking for credentials.
	if err := errors.Join(os.Setenv("AWS_EC2_METADATA_DISABLED", "true"),
		os.Setenv("GOOGLE_APPLICATION_CREDENTIALS", os.DevNull)); err != nil {
		panic(err)
	}
	beam.Init()
	debug.SetGCPercent(400) // the tests' many small runs would spend half their time collecting
	os.Exit(m.Run())
}

// Fixture is a contract and a warehouse in a scratch folder.
type Fixture struct {
	*testing.T
	Dir string
	// Namespace is that of the tables.
	Namespace string
	Config    lake.Config
	// Deployment is the flags that every command gets.
	Deployment []string
	Stdin      string
	// PosesAs is the type that an intercepted catalog says it is of.
	PosesAs string
	// Writer is that of the runs in this process.
	Writer ledger.Writer
	// IsBackfill is set for the runs in this process that replace rows.
	IsBackfill bool
	// Env is added to that of the processes that it starts.
	Env []string
}

func NewFixture(t *testing.T) *Fixture {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	// Dead letters are partitioned by their day, and tests count their files.
	if wait := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); wait < 30*time.Second {
		time.Sleep(wait)
	}
	s := &Fixture{T: t, Dir: dir, Namespace: "shop"}
	s.UseWarehouse("warehouse")
	s.Contract(OrdersYAML)
	return s
}

func (s *Fixture) UseWarehouse(name string) {
	s.Config, s.Deployment = lake.Config{Warehouse: "file://" + s.Path(name)}, []string{"--warehouse", s.Path(name)}
}

// UseCatalog gives the stream a catalog, and a namespace of its own there.
func (s *Fixture) UseCatalog(catalog, warehouse string, options ...string) {
	s.Helper()
	s.Deployment = []string{"--catalog", catalog, "--warehouse", warehouse}
	for _, option := range options {
		s.Deployment = append(s.Deployment, "--catalog-option", option)
	}
	var err error
	s.Config, err = lake.Resolve(lake.Choice{Catalog: catalog, Warehouse: warehouse, Options: options})
	s.Must(err)
	s.Namespace = "shop_" + strings.ToLower(rand.Text()[:6])
	s.Contract(OrdersYAML)
}

func (s *Fixture) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *Fixture) Path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Fixture) Contract(body string) {
	s.Write("c.yaml", strings.ReplaceAll(TablesYAML, "shop", s.Namespace)+body)
}

func (s *Fixture) Write(name, text string) string { return s.save(name, text, os.O_TRUNC) }

func (s *Fixture) Append(name, text string) string { return s.save(name, text, os.O_APPEND) }

func (s *Fixture) save(name, text string, mode int) string {
	s.Helper()
	s.Must(os.MkdirAll(filepath.Dir(s.Path(name)), 0o777))
	file, err := os.OpenFile(s.Path(name), os.O_WRONLY|os.O_CREATE|mode, 0o666)
	s.Must(err)
	_, err = file.WriteString(text)
	s.Must(errors.Join(err, file.Close()))
	return s.Path(name)
}

func (s *Fixture) Rename(from, to string) { s.Must(os.Rename(s.Path(from), s.Path(to))) }

func (s *Fixture) Eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain until %s", what)
		}
	}
}
