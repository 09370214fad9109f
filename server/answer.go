package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir/internal/problem"
)

func (c *call) json(v any) error {
	if c.status == http.StatusNoContent {
		c.w.WriteHeader(c.status)
		return nil
	}
	body, err := marshal(v)
	if err == nil {
		c.send("application/json", body)
	}
	return err
}

// liner writes its own line of JSON. That of a [json.Marshaler] would be parsed again.
type liner interface{ line() ([]byte, error) }

// marshal returns v as a line of JSON.
func marshal(v any) ([]byte, error) {
	if l, ok := v.(liner); ok {
		return l.line()
	}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return buf.Bytes(), err
}

func (c *call) refuse(err error) {
	p := problem.Of(err)
	switch c.status = p.Status; c.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body, _ := marshal(p) // numbers and text cannot fail
	c.send(problem.ContentType, body)
}

func (c *call) send(contentType string, body []byte) {
	if len(body) > 1<<10 { // net/http finds the length of a short one
		c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	c.begin(contentType)
	_ = c.write(body) // there is nobody left to tell
}

func (c *call) begin(contentType string) {
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Cache-Control", "no-store")
	c.w.WriteHeader(c.status)
	c.answered = true
}

func (c *call) write(data []byte) error {
	_ = http.NewResponseController(c.w).SetWriteDeadline(deadline(len(data))) // a wrapped writer may have none
	_, err := c.w.Write(data)
	return err
}

// flush writes a part of a stream.
func (c *call) flush(data []byte) error {
	control := http.NewResponseController(c.w)
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	return cmp.Or(c.write(data), control.Flush())
}

// event writes a server-sent event.
func (c *call) event(name string, v any) error {
	data, err := marshal(v)
	if err != nil {
		return err
	}
	return c.rawEvent(name, data)
}

func (c *call) rawEvent(name string, line []byte) error {
	if !c.answered {
		c.w.Header().Set("X-Accel-Buffering", "no")
		c.begin("text/event-stream")
	}
	return c.flush(fmt.Appendf(nil, "event: %s\ndata: %s\n", name, line))
}
