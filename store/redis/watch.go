package redis

import (
	"context"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/store"
)

// A message is the origin of the store that caused it, and the name of a queue.
const originSize = 10

// watch tells this process of changes. Its own calls tell of theirs as they
// return. For the others it subscribes to a topic's channel, from its first watcher on.
type watch struct {
	store.Watchers
	mu        sync.Mutex
	stops     map[store.Topic]context.CancelFunc
	listeners sync.WaitGroup
}

func (e *engine) channel(topic store.Topic) string { return e.namespace + ":" + string(topic) }

func (e *engine) Watch(topic store.Topic, queues []string, notify func(string)) (stop func()) {
	stop = e.Watchers.Watch(topic, queues, notify)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stops[topic] == nil && !e.closed.Load() {
		if e.stops == nil {
			e.stops = map[store.Topic]context.CancelFunc{}
		}
		ctx, cancel := context.WithCancel(context.Background())
		e.stops[topic] = cancel
		e.listeners.Go(func() { e.listen(ctx, topic) })
	}
	return stop
}

// listen leaves it to the client to check the connection, and to make it again.
func (e *engine) listen(ctx context.Context, topic store.Topic) {
	subscription := e.client.Subscribe(ctx, e.channel(topic))
	context.AfterFunc(ctx, func() { _ = subscription.Close() }) // it has nothing to lose
	for m := range subscription.ChannelWithSubscriptions() {
		if message, ok := m.(*goredis.Message); !ok {
			e.notifyAll(topic) // of whatever happened while nobody listened
		} else if p := packed(message.Payload); p.take(originSize) != e.origin {
			e.Notify(store.Notice{Topic: topic, Queue: string(p)})
		}
	}
}

func (w *watch) notifyAll(topic store.Topic) {
	for _, n := range w.Wanted() {
		if n.Topic == topic {
			w.Notify(n)
		}
	}
}

func (w *watch) stopListening() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, stop := range w.stops {
		stop()
	}
	w.listeners.Wait()
}
