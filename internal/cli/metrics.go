package cli

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir"
	"github.com/weir/weir/weirprom"
)

// newMetrics returns a function that counts this process's events, and a handler that serves those counts to
// Prometheus together with the state of the store. queues are those that the process serves, or nil for all.
func newMetrics(s weir.Store, queues []string, more ...prometheus.Collector) (func(weir.Event), http.Handler) {
	registry := prometheus.NewRegistry()
	collector := weirprom.New(s, &weirprom.Config{Queues: queues})
	registry.MustRegister(
		collector,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	registry.MustRegister(more...)
	return collector.Observe, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// newMemoryGauge returns the metric for how much of a server's memory budget is in use.
func newMemoryGauge(bytesUsed func() int) prometheus.Collector {
	options := prometheus.GaugeOpts{
		Name: "weir_server_memory_bytes",
		Help: "The part of the server's memory budget that is claimed.",
	}
	return prometheus.NewGaugeFunc(options, func() float64 { return float64(bytesUsed()) })
}

// serveHealth answers as a server's /healthz does. It does not ask the store, because a
// worker outlasts an outage of that, and restarting it would only lose its running jobs.
func serveHealth(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintln(w, `{"status":"ok"}`)
}

// serveMetrics serves a worker's metrics and health until stop is called. The worker must pass its events to observe.
func (a *app) serveMetrics(
	s weir.Store, queues []string, address string,
) (observe func(weir.Event), stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("--metrics: %w", err)
	}
	observe, metrics := newMetrics(s, queues)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", serveHealth)
	srv := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          a.httpLog(),
	}
	go func() { _ = srv.Serve(listener) }() // it returns when stop is called
	a.console.say("metrics at http://%s/metrics", listener.Addr())
	return observe, func() { _ = srv.Close() }, nil
}
