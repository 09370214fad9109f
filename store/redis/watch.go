package redis

import (
	"context"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/store"
)

// originSize is the length of an engine's origin. A published notice is the origin, followed by the name of a queue.
const originSize = 10

// watch tells this process's watchers of changes. The engine's own calls return their notices in their replies. To
// hear of other changes, it subscribes to a topic's channel while the topic has watchers.
type watch struct {
	store.Watchers
	mu        sync.Mutex
	byTopic   map[store.Topic]listener
	listeners sync.WaitGroup
}

// listener is the handle of a goroutine that listens for one topic.
type listener struct {
	joined chan struct{} // signals that the topic has a new watcher
	stop   context.CancelFunc
}

func (e *engine) channel(topic store.Topic) string { return e.namespace + ":" + string(topic) }

func (e *engine) Watch(topic store.Topic, queues []string, notify func(string)) (stop func()) {
	stop = e.Watchers.Watch(topic, queues, notify)
	e.mu.Lock()
	defer e.mu.Unlock()
	if l, exists := e.byTopic[topic]; exists || e.closed.Load() {
		select {
		case l.joined <- struct{}{}:
		default:
		}
		return stop
	}
	if e.byTopic == nil {
		e.byTopic = map[store.Topic]listener{}
	}
	ctx, cancel := context.WithCancel(context.Background())
	joined := make(chan struct{}, 1)
	e.byTopic[topic] = listener{joined: joined, stop: cancel}
	e.listeners.Go(func() { e.listen(ctx, topic, joined) })
	return stop
}

// listen passes on a topic's notices until ctx ends. The client checks the connection and reconnects by itself. It
// then renews its subscriptions as they were last asked for, so a failure to change them needs no handling.
func (e *engine) listen(ctx context.Context, topic store.Topic, joined <-chan struct{}) {
	subscription := e.client.Subscribe(ctx, e.channel(topic))
	context.AfterFunc(ctx, func() { _ = subscription.Close() }) // A failure to close loses nothing.
	messages := subscription.ChannelWithSubscriptions()
	isSubscribed := true
	for {
		select {
		case <-joined:
			if !isSubscribed {
				_ = subscription.Subscribe(ctx, e.channel(topic))
				isSubscribed = true
			}
		case received, isOpen := <-messages:
			if !isOpen {
				return
			}
			if delivered := e.deliver(topic, received); !delivered && isSubscribed && !e.AnyOn(topic) {
				_ = subscription.Unsubscribe(ctx, e.channel(topic))
				isSubscribed = false
			}
		}
	}
}

// deliver passes on what a subscription has received. It reports false for a notice that reaches no watcher.
func (e *engine) deliver(topic store.Topic, received any) bool {
	message, isMessage := received.(*goredis.Message)
	if !isMessage {
		// The subscription has changed or has been renewed, so notices may have been missed.
		e.notifyAll(topic)
		return true
	}
	payload := packed(message.Payload)
	origin := payload.take(originSize)
	return origin != e.origin && e.Notify(store.Notice{Topic: topic, Queue: string(payload)})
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
	for _, l := range w.byTopic {
		l.stop()
	}
	w.listeners.Wait()
}
