package remote

import (
	"bufio"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/store"
)

const (
	redialEvery = time.Second
	// A server writes an empty line well within this, so a longer silence is a dead connection.
	maxSilence = time.Minute
)

func (e *engine) Watch(topic store.Topic, queues []string, notify func(queue string)) (stop func()) {
	ctx, cancel := context.WithCancel(e.open)
	done := make(chan struct{})
	e.watchers.Go(func() {
		defer close(done)
		for ctx.Err() == nil {
			e.listen(ctx, url.Values{"topic": {string(topic)}, "queue": queues}, notify)
			select {
			case <-time.After(redialEvery):
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		<-done
	}
}

// listen passes on notices until their stream ends. They are hints, so no error matters.
func (e *engine) listen(ctx context.Context, query url.Values, notify func(queue string)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(maxSilence, cancel)
	defer silence.Stop()
	reply, err := e.send(ctx, http.MethodGet, wire.Watch+"?"+query.Encode(), &upload{})
	if err != nil {
		return
	}
	defer func() { _ = reply.Body.Close() }()
	for _, queue := range query["queue"] { // Notices may have been missed while there was no stream.
		notify(queue)
	}
	lines := bufio.NewScanner(reply.Body)
	for lines.Scan() {
		if queue := lines.Text(); queue != "" {
			notify(queue)
		}
		silence.Reset(maxSilence)
	}
}
