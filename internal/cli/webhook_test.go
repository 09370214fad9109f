package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/webhook"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/weirtest"
)

// deliverTo returns a handler that delivers its jobs to a receiver of the test's.
func deliverTo(t *testing.T, receiver http.HandlerFunc) weir.Handler {
	endpoint := httptest.NewServer(receiver)
	t.Cleanup(endpoint.Close)
	sender, err := webhook.New(endpoint.URL, base64.StdEncoding.EncodeToString(make([]byte, 32)), 1)
	if err != nil {
		t.Fatal(err)
	}
	return webhookHandler(sender, newAttemptGuard(t.Context()))
}

func TestOnlyAWholeBodyIsAWebhooksResult(t *testing.T) {
	const isJSON = "Content-Type: application/json\r\n"
	for name, c := range map[string]struct {
		headers, body string
		state         weir.State
		outcome       string // the result, or a part of the error
	}{
		"whole":                  {"Content-Length: 7\r\n", `{"a":1}`, weir.Succeeded, `{"a":1}`},
		"whole, with no length":  {isJSON, `{"a":1}`, weir.Succeeded, `{"a":1}`},
		"text that claims JSON":  {isJSON, `OK`, weir.Succeeded, `"OK"`},
		"not UTF-8":              {"", "caf\xe9", weir.Succeeded, `{"$base64":"Y2Fm6Q=="}`},
		"JSON that is not UTF-8": {isJSON, "\"\xe9\"", weir.Succeeded, `{"$base64":"Iuki"}`},
		"short of its length":    {"Content-Length: 70\r\n", `1234`, weir.Scheduled, "cut off after 4 bytes"},
		"with no last chunk":     {"Transfer-Encoding: chunked\r\n", "2\r\n12\r\n", weir.Scheduled, "cut off after 2 bytes"},
		"cut, with no length":    {isJSON, `{"a":`, weir.Scheduled, "its JSON is unfinished"},
		"too long":               {"", strings.Repeat("1", weir.MaxResult+1), weir.Failed, "was delivered, but"},
		"too long as a string":   {"", strings.Repeat("a\n", weir.MaxResult/2), weir.Failed, "was delivered, but"},
	} {
		t.Run(name, func(t *testing.T) {
			job, _ := weirtest.Run(t, deliverTo(t, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				conn, _, err := http.NewResponseController(w).Hijack()
				if err != nil {
					t.Error(err)
					return
				}
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n", c.headers, "\r\n", c.body)
				_ = conn.Close()
			}), live.Kind.Spec(""))

			if outcome := string(job.Result) + job.Error; job.State != c.state || !strings.Contains(outcome, c.outcome) {
				t.Errorf("the job is %s with %.100q, want %s with %q", job.State, outcome, c.state, c.outcome)
			}
		})
	}
}

func TestABadGatewaySpendsAnAttemptAndSlowsItsKeyDown(t *testing.T) {
	for _, status := range []int{http.StatusBadGateway, http.StatusGatewayTimeout} {
		var requests atomic.Int64
		handler := deliverTo(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Weir-Key") == "slow" {
				requests.Add(1)
				w.Header().Set("Retry-After", "3600")
				w.WriteHeader(status)
			}
		})
		q := weirtest.NewClient(t, nil)
		first := live.Add(t, q, "", weir.Key("slow"))
		second := live.Add(t, q, "", weir.Key("slow"))
		other := live.Add(t, q, "", weir.Key("other"), weir.Priority(1))

		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		w := weir.Worker{Client: q, Concurrency: 1, Queues: []string{live.Kind.Name()}, Handlers: []weir.Handler{handler}}
		go func() { done <- w.Run(ctx) }()
		live.AwaitState(t, q, other, weir.Succeeded)
		stop()
		live.Equal(t, "the worker's error", <-done, nil)

		waiting, err := q.Explain(t.Context(), second)
		live.Equal(t, "error", err, nil)
		live.Equal(t, "requests", requests.Load(), int64(1))
		live.Equal(t, "attempts spent", []int{live.AwaitState(t, q, first, weir.Scheduled).AttemptsSpent, waiting.AttemptsSpent}, []int{1, 0})
		if reasons := reasonsText(waiting.Waiting); !strings.Contains(reasons, `snoozed key "slow"`) {
			t.Errorf("after a %d, the key's next job waits because %s", status, reasons)
		}
	}
}

func TestAWebhookIsToldOfTheJobsThatItsJobIsTiedTo(t *testing.T) {
	var mu sync.Mutex
	told := map[string]http.Header{} // by payload
	handler := deliverTo(t, func(w http.ResponseWriter, r *http.Request) {
		payload, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		told[strings.Trim(string(payload), `"`)] = r.Header
		switch string(payload) {
		case `"bad"`:
			http.Error(w, "no good", http.StatusUnprocessableEntity)
		case `"large"`:
			fmt.Fprint(w, strings.Repeat("x", 5000))
		default:
			fmt.Fprint(w, 7)
		}
	})
	q := weirtest.NewClient(t, nil)
	good := live.Add(t, q, "good", weir.Group("é 1"))
	bad := live.Add(t, q, "bad", weir.Group("é 1"), weir.OnFailure(live.Kind.Spec("hook")))
	live.Add(t, q, "next", weir.After(good))
	live.Add(t, q, "last", weir.After(live.Add(t, q, "large")))
	live.Equal(t, "error", q.CloseGroup(t.Context(), "é 1", live.Kind.Spec("final")), nil)
	w := weir.Worker{Client: q, Queues: []string{live.Kind.Name()}, Handlers: []weir.Handler{handler}}
	live.Equal(t, "error", w.Drain(t.Context()), nil)

	for _, c := range []struct{ job, header, want string }{
		{"good", "Weir-Group", "%C3%A9%201"},
		{"good", "Weir-Final-Total", ""},
		{"final", "Weir-Final-Of", "%C3%A9%201"},
		{"final", "Weir-Final-Total", "2"},
		{"final", "Weir-Final-Expired", "0"},
		{"hook", "Weir-Failure-Id", fmt.Sprint(bad)},
		{"hook", "Weir-Failure-Error", "422%20Unprocessable%20Entity%0Ano%20good"},
		{"next", "Weir-After", fmt.Sprint(good)},
		{"next", "Weir-After-Endings", url.PathEscape(fmt.Sprintf(`[{"id":"%d","state":"succeeded","result":7}]`, good))},
		{"last", "Weir-After-Endings", "too-large"},
	} {
		live.Equal(t, c.header+" of "+c.job, told[c.job].Get(c.header), c.want)
	}
}
