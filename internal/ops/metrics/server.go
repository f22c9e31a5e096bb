package metrics

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// Server is the routes /metrics, /healthz and /readyz of a process, for any number of streams.
type Server struct {
	http.Handler
	process *prometheus.Registry
	// streams has each *Metrics as a key.
	streams sync.Map
}

// NewServer returns a server that has no stream yet.
func NewServer() *Server {
	routes := http.NewServeMux()
	s := &Server{Handler: routes, process: prometheus.NewRegistry()}
	s.process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes.Handle("GET /metrics", promhttp.HandlerFor(prometheus.GathererFunc(s.gather), promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := s.whyNotReady(); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return s
}

// Add serves a stream's metrics until remove is called.
func (s *Server) Add(m *Metrics) (remove func()) {
	s.streams.Store(m, nil)
	return func() { s.streams.Delete(m) }
}

// AddContracts serves, for each contract's file, whether it is the version that runs.
func (s *Server) AddContracts(read func() map[string]bool) {
	s.process.MustRegister(collector(func(to scrape) {
		for file, isRunning := range read() {
			to.gauge("contract_ok", "1 if the contract in a file is the one that runs.",
				oneIf(isRunning), "file", strings.ToValidUTF8(file, "?"))
		}
	}))
}

func (s *Server) gather() ([]*dto.MetricFamily, error) {
	all := prometheus.Gatherers{s.process}
	for m := range s.streams.Range {
		all = append(all, m.(*Metrics).registry)
	}
	return all.Gather()
}

// whyNotReady is empty if any stream is ready, since a process that is sent no work would fail the senders of all.
func (s *Server) whyNotReady() string {
	why := "no stream is running"
	for m := range s.streams.Range {
		if why = m.(*Metrics).read().NotReady; why == "" {
			break
		}
	}
	return why
}
