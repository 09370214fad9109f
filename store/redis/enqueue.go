package redis

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// usualBodySize is a guess at the size of a small body, for sizing buffers.
const usualBodySize = 64

// Enqueue is atomic in each partition. If it fails in only some of them, it returns [store.ErrUncertain].
func (e *engine) Enqueue(ctx context.Context, tx store.Tx, specs []store.Spec) ([]store.Receipt, error) {
	if tx != (store.Tx{}) {
		return nil, errNoTx
	}
	var partitions []*partition
	for i := range specs {
		if sameQueueAsPrevious(specs, i) {
			continue
		}
		if p := e.ofQueue(specs[i].Queue); !slices.Contains(partitions, p) {
			partitions = append(partitions, p)
		}
	}

	receipts := make([]store.Receipt, len(specs))
	err := writeInEach(partitions, func(p *partition) error { return p.enqueue(ctx, specs, receipts) })
	if err != nil {
		return nil, err
	}
	return receipts, nil
}

// sameQueueAsPrevious saves work on long runs of jobs for one queue.
func sameQueueAsPrevious(specs []store.Spec, i int) bool {
	return i > 0 && specs[i].Queue == specs[i-1].Queue
}

// writeInEach calls write for all the partitions at once. If it fails in one, but may have taken effect in any, the
// error is [store.ErrUncertain].
func writeInEach(partitions []*partition, write func(*partition) error) error {
	mayHaveWritten, err := inEach(partitions, func(p *partition) (bool, error) {
		err := write(p)
		return err == nil || mayHaveRun(err), err
	})
	if err != nil && slices.Contains(mayHaveWritten, true) {
		return fmt.Errorf("%w: %w", store.ErrUncertain, err)
	}
	return err
}

// enqueue adds the jobs that belong in p, and fills in their receipts.
func (p *partition) enqueue(ctx context.Context, specs []store.Spec, receipts []store.Receipt) error {
	if len(specs) == 1 {
		added, err := p.arrive(ctx, &specs[0], &receipts[0])
		if added || err != nil {
			return err
		}
	}
	return p.runWithJobs(ctx, p.call("enqueue"), specs, receipts)
}

// runWithJobs adds the jobs that belong in p to a call, makes the call, and fills in their receipts.
func (p *partition) runWithJobs(ctx context.Context, c *call, specs []store.Spec, receipts []store.Receipt) error {
	c.replicas = p.replicas
	barriers := p.barriersOf(specs)
	c.add(len(barriers)).add(barriers...)
	indexes := p.addJobArgs(c, specs)
	r, err := p.run(ctx, c)
	if err != nil {
		return err
	}
	first := r.int64()
	if first == 0 {
		return noEffectError{store.Refuse(readOverflows(r.list()))}
	}

	for n, i := range indexes {
		receipts[i].ID = p.id(first + int64(n))
	}
	for admissions := r.list(); len(admissions) > 0; {
		fields := admissions.list()
		receipt := &receipts[indexes[fields.int()]]
		receipt.Admission = store.Admission(fields.int())
		receipt.ID = p.id(fields.int64())
	}
	return nil
}

// addJobArgs adds the arguments of lua/lib/add.lua for the jobs that belong in p. It returns their indexes in specs.
func (p *partition) addJobArgs(c *call, specs []store.Spec) (indexes []int) {
	anyNamedAt := c.reserve()
	queues := p.queuesOf(specs)
	c.add(len(queues)).add(queues...)
	jobCountAt := c.reserve()
	c.args = slices.Grow(c.args, len(specs))

	indexes = make([]int, 0, len(specs))
	spare := make([]byte, 0, usualBodySize*len(specs)) // The bodies share this buffer while it lasts.
	anyNamed := false
	var keyFingerprints, nameFingerprints []byte
	var tags tagRuns
	var options []any
	jobsWithOptions := 0
	for i := range specs {
		spec := &specs[i]
		if p.ofQueue(spec.Queue) != p {
			continue
		}
		body, largeContent := appendBody(spare, spec)
		spare = body[len(body):]
		c.args = append(c.args, body)
		ordering := packOrdering(spec.Urgent, spec.Sequence)
		if hasTimes(spec) || largeContent != nil || ordering != nil || spec.OnDuplicate != store.Skip || spec.Uncapped {
			jobsWithOptions++
			options = append(options, len(indexes), spec.Delay.Microseconds(), microsOf(spec.At),
				expiryMicros(spec.Expire), int(spec.OnDuplicate), spec.MaxWait.Microseconds(),
				spec.Uncapped, largeContent, ordering)
		}
		if spec.Unique.Name != "" {
			anyNamed = true
		}
		keyFingerprints = appendFingerprint(keyFingerprints, len(indexes), spec.Key)
		nameFingerprints = appendFingerprint(nameFingerprints, len(indexes), spec.Unique.Name)
		if len(spec.Tags) > 0 {
			tags.add(len(indexes), spec)
		}
		indexes = append(indexes, i)
	}
	c.args[anyNamedAt] = anyNamed
	c.args[jobCountAt] = len(indexes)
	c.add(jobsWithOptions).add(options...)
	c.add(keyFingerprints, nameFingerprints)
	tags.addTo(c)
	return indexes
}

// barriersOf returns the names of the records that would bar jobs which belong in p, each once.
func (p *partition) barriersOf(specs []store.Spec) (names []any) {
	seen := map[string]bool{}
	for i := range specs {
		name := specs[i].Unless
		if name != "" && !seen[name] && p.ofQueue(specs[i].Queue) == p {
			seen[name] = true
			names = append(names, name)
		}
	}
	return names
}

// expiryMicros converts an expiry to microseconds. It does not round a short expiry down to 0, which means never.
func expiryMicros(expire time.Duration) int64 {
	if expire > 0 && expire < time.Microsecond {
		return 1
	}
	return expire.Microseconds()
}

// queuesOf returns the names of the jobs' queues that are in p, each once.
func (p *partition) queuesOf(specs []store.Spec) (queues []any) {
	seen := map[string]bool{}
	for i := range specs {
		name := specs[i].Queue
		if sameQueueAsPrevious(specs, i) || seen[name] || p.ofQueue(name) != p {
			continue
		}
		seen[name] = true
		queues = append(queues, name)
	}
	return queues
}

// readOverflows reads what Backlog.overflows in lua/lib/backlog.lua returns.
func readOverflows(r reply) (all []store.Overflow) {
	for len(r) > 0 {
		fields := r.list()
		o := store.Overflow{Queue: fields.text(), Limit: fields.int(), Waiting: fields.int(), Adding: fields.int()}
		if len(fields) > 0 {
			o.Key = new(fields.text())
		}
		all = append(all, o)
	}
	return all
}

// arrive tries to add a job by the shortcut in lua/arrive.lua. It reports false if the job needs the full script.
func (p *partition) arrive(ctx context.Context, spec *store.Spec, receipt *store.Receipt) (bool, error) {
	hasOrdering := spec.Urgent || spec.Sequence != ""
	needsRecords := len(spec.Tags) > 0 || spec.Unless != ""
	if hasTimes(spec) || isLarge(&spec.Body) || spec.Unique.Name != "" || hasOrdering || needsRecords {
		return false, nil
	}
	body, _ := appendBody(make([]byte, 0, usualBodySize+len(spec.Payload)), spec)
	c := p.call("arrive", body, appendFingerprint(nil, 0, spec.Key))
	c.replicas = p.replicas
	r, err := p.run(ctx, c)
	if err != nil || len(r) == 0 {
		return false, err
	}
	receipt.ID = p.id(r.int64())
	return true, nil
}

// hasTimes reports whether a job is delayed or can expire.
func hasTimes(spec *store.Spec) bool { return spec.Delay > 0 || !spec.At.IsZero() || spec.Expire > 0 }
