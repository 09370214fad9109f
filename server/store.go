package server

import (
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// storeRoutes returns the routes that package remote calls.
func (s *Server) storeRoutes() []route {
	routes := []route{{
		pattern:    "GET " + wire.Path + wire.Watch,
		tenants:    ownJobs,
		noDeadline: true,
		reads:      readsNothing,
		serve:      s.watch,
	}}
	for _, answerer := range wire.Calls {
		routes = append(routes, storeCallRoute(answerer))
	}
	return routes
}

func storeCallRoute(answerer wire.Answerer) route {
	r := route{
		pattern:    "POST " + wire.Path + answerer.Name(),
		maxBody:    mediumBody,
		bodyMemory: storeCallMemory,
		serve:      func(c *call) error { return c.answerCall(answerer) },
	}
	if reads, ok := readOnlyCalls[answerer]; ok {
		r.reads = reads
		r.onlyReads = true
	}
	if role, ok := uploadCalls[answerer]; ok {
		r.role = role
		r.maxBody = valid.MaxBatchBytes + 2*largeBody // The memory budget is often the lower limit.
		r.reads = readsNothing
	}
	if slices.Contains(tenantCalls, answerer) {
		r.tenants = ownJobs
	}
	switch answerer {
	case wire.Exchange:
		r.reads = readsClaims
	case wire.Swap, wire.SwapOrdered, wire.SwapLinked:
		r.usualRole = Admin // A worker swaps only its own bookkeeping.
	case wire.CancelGroup, wire.DeleteGroup:
		r.reads = readsPage
		r.noDeadline = true
	}
	return r
}

func (c *call) answerCall(answerer wire.Answerer) error {
	s := c.store
	if answerer == wire.Exchange {
		s = c.limitClaims()
	}
	body, err := answerer.Answer(c.ctx, s, c.takeBody(), c.server.config.Client.MaxPayload)
	if err != nil {
		return err
	}
	return c.send(wire.ContentType, body)
}

// readOnlyCalls are the calls that change nothing and can have large answers, with how much they read.
var readOnlyCalls = map[wire.Answerer]readSize{
	wire.Get:           readsJob,
	wire.GetWithTicket: readsJob,
	wire.Stats:         readsJob,
	wire.Workers:       readsJob,
	wire.Finished:      readsJob,
	wire.List:          readsPage,
	wire.Records:       readsPage,
	wire.Keys:          readsPage,
	wire.Attachments:   readsPage,
	wire.Group:         readsPage,
	wire.Groups:        readsPage,
	wire.Endings:       readsPage,
}

// uploadCalls are the calls that can carry payloads or results, with the role that is checked before the body is read.
var uploadCalls = map[wire.Answerer]Role{
	wire.Enqueue:            Enqueue,
	wire.EnqueueWithTickets: Enqueue,
	wire.Exchange:           Work,
	wire.Swap:               Work,
	wire.Restore:            Admin,

	wire.EnqueueOrdered:            Enqueue,
	wire.EnqueueOrderedWithTickets: Enqueue,
	wire.SwapOrdered:               Work,
	wire.RestoreOrdered:            Admin,

	wire.EnqueueLinked:            Enqueue,
	wire.EnqueueLinkedWithTickets: Enqueue,
	wire.SwapLinked:               Work,
	wire.CloseGroup:               Enqueue,
	wire.Deliver:                  Work,
}

// tenantCalls are the calls that a tenant's token may make. The guard keeps each to the tenant's jobs.
var tenantCalls = []wire.Answerer{
	wire.Hello, wire.Format, wire.LastIDs,
	wire.Enqueue, wire.EnqueueWithTickets, wire.EnqueueOrdered, wire.EnqueueOrderedWithTickets,
	wire.Get, wire.GetWithTicket, wire.List, wire.Holders, wire.Keys, wire.SetPin,
	wire.Apply, wire.Retryable,
	wire.RequireFlows, wire.EnqueueLinked, wire.EnqueueLinkedWithTickets, wire.Attachments, wire.Signal,
	wire.CloseGroup, wire.CancelGroup, wire.DeleteGroup, wire.Group, wire.Groups, wire.Endings,
}

// watch streams a topic's notices, as [wire.Watch] describes.
func (s *Server) watch(c *call) error {
	topic := store.Topic(c.query.Get("topic"))
	queues := c.query["queue"]
	if topic != store.Work && topic != store.Ended {
		return valid.Errorf("topic", "it is not work or ended")
	}
	if err := valid.Filter(&store.Filter{Queues: queues}); err != nil {
		return err
	}
	done, err := c.beginWait(0)
	if err != nil {
		return err
	}
	defer done()

	// Every queue starts with a notice, which covers what happened while the client was not listening.
	changed := &pendingNotices{queues: slices.Clone(queues), wake: make(chan struct{}, 1)}
	stopWatching := c.store.Watch(topic, queues, changed.add)
	defer stopWatching()
	c.beginStream(wire.ContentType)
	for err == nil {
		err = c.flush(changed.take())
		select {
		case <-changed.wake:
		case <-time.After(heartbeat):
		case <-c.ctx.Done():
			return nil
		case <-s.stopping.Done():
			return nil
		}
	}
	return err
}

// pendingNotices has the queues whose notices have yet to be sent.
type pendingNotices struct {
	mu     sync.Mutex
	queues []string
	wake   chan struct{}
}

func (c *pendingNotices) add(queue string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.queues, queue) {
		c.queues = append(c.queues, queue)
	}
	signal(c.wake)
}

// take empties the list. It returns a line for each queue, followed by an empty line.
func (c *pendingNotices) take() (lines []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, queue := range c.queues {
		lines = append(lines, queue...)
		lines = append(lines, '\n')
	}
	c.queues = c.queues[:0]
	return append(lines, '\n')
}
