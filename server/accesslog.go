package server

import (
	"cmp"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/weir/weir/internal/store/valid"
)

const maxLoggedPath = 1 << 10

// countingWriter remembers the status and the size of an answer, for the access log.
type countingWriter struct {
	http.ResponseWriter
	status int
	bytes  int
}

func (w *countingWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *countingWriter) Write(data []byte) (int, error) {
	n, err := w.ResponseWriter.Write(data)
	w.bytes += n
	return n, err
}

// Unwrap is for [http.ResponseController].
func (w *countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// beginAccessRecord measures the call's answer, and writes it to [Config.AccessLog] when end is called.
// The record has no query and no header, since those can hold secrets and payloads.
func (c *call) beginAccessRecord() (end func()) {
	began := time.Now()
	answer := &countingWriter{ResponseWriter: c.w}
	c.w = answer
	return func() {
		attrs := []slog.Attr{
			slog.String("method", valid.Text(c.r.Method, valid.MaxName)),
			slog.String("path", valid.Text(c.r.URL.Path, maxLoggedPath)),
			slog.Int("status", cmp.Or(answer.status, http.StatusOK)),
			slog.Int("bytes", answer.bytes),
			slog.Float64("seconds", float64(time.Since(began).Microseconds())/1e6),
			slog.String("from", addressOf(c.r)),
		}
		if c.caller != nil && c.token.Name != "" {
			attrs = append(attrs, slog.String("by", c.token.Name))
		}
		if c.caller != nil && c.token.isTenant() {
			attrs = append(attrs, slog.String("key", *c.token.Key))
		}
		c.server.config.AccessLog.LogAttrs(c.r.Context(), slog.LevelInfo, "request", attrs...)
	}
}

// addressOf returns the address of the request's peer, without its port.
// It ignores the headers of proxies, which any client can write.
func addressOf(r *http.Request) string {
	host, _, err := net.SplitHostPort(r.RemoteAddr)
	if err != nil {
		return r.RemoteAddr
	}
	return host
}
