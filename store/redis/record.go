package redis

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// A record, such as a schedule, lives in the partition of its queue, so that one script can change it and add its
// job. lua/lib/record.lua stores the record's version and its receipt, followed by what packRecord returns.

// packRecord returns nil for a record that is to be deleted.
func packRecord(record *store.Record) []byte {
	if record.Value == nil {
		return nil
	}
	b := appendPacked(nil, microsOf(record.NextAt), numberSize)
	b = appendName(b, record.Queue)
	return append(b, record.Value...)
}

func (p *partition) readRecord(name string, stored packed) store.Record {
	record := store.Record{Name: name, Version: stored.number()}
	if number := stored.number(); number != 0 {
		record.Receipt.ID = p.id(number)
	}
	record.Receipt.Admission = store.Admission(stored.uint(1))
	record.NextAt = stored.time()
	record.Queue = stored.name()
	record.Value = []byte(stored)
	return record
}

// Records merges a page from each partition. The result ends where the first of those pages was cut short, because
// that partition may have more records right after it. For a Prefix, it reads on there until the result is full.
func (e *engine) Records(ctx context.Context, f store.RecordFilter) (store.RecordPage, error) {
	pages, err := e.recordPages(ctx, f)
	if err != nil {
		return store.RecordPage{}, err
	}
	var all store.RecordPage
	for _, page := range pages {
		if page.now.After(all.Now) {
			all.Now = page.now
		}
		if !page.nextAt.IsZero() && (all.NextAt.IsZero() || page.nextAt.Before(all.NextAt)) {
			all.NextAt = page.nextAt
		}
	}

	mustFill := f.Prefix != "" && f.Name == "" && !f.Due
	for {
		records, cutBy := mergeRecords(pages, f.Due)
		if !mustFill || cutBy < 0 || len(records) >= f.Limit || sizeOfRecords(records) >= maxScriptBytes {
			all.Records = records[:min(len(records), f.Limit)]
			return all, nil
		}
		rest := store.RecordFilter{Prefix: f.Prefix, After: records[len(records)-1].Name, Limit: f.Limit - len(records)}
		more, err := e.partitions[cutBy].recordPage(ctx, rest)
		if err != nil {
			return store.RecordPage{}, err
		}
		pages[cutBy].records = append(pages[cutBy].records, more.records...)
		pages[cutBy].isCutShort = more.isCutShort
	}
}

// mergeRecords returns the records of pages in order, as far as none can be missing. cutBy is the index of the page
// whose end is that point, or -1 if no page was cut short.
func mergeRecords(pages []recordPage, byDueTime bool) (records []store.Record, cutBy int) {
	order := func(a, b store.Record) int {
		if byDueTime {
			return a.Position().Compare(b.Position())
		}
		return cmp.Compare(a.Name, b.Name)
	}
	cutBy = -1
	var end store.Record
	for i, page := range pages {
		records = append(records, page.records...)
		if !page.isCutShort || len(page.records) == 0 {
			continue
		}
		last := page.records[len(page.records)-1]
		if cutBy < 0 || order(last, end) < 0 {
			cutBy = i
			end = last
		}
	}
	if cutBy >= 0 {
		records = slices.DeleteFunc(records, func(r store.Record) bool { return order(r, end) > 0 })
	}
	slices.SortStableFunc(records, order)
	return records, cutBy
}

func sizeOfRecords(records []store.Record) (size int) {
	for i := range records {
		size += len(records[i].Value)
	}
	return size
}

// recordPage is the reply of lua/records.lua.
type recordPage struct {
	now, nextAt time.Time
	isCutShort  bool
	records     []store.Record
}

// recordPages returns a page from each partition.
func (e *engine) recordPages(ctx context.Context, f store.RecordFilter) ([]recordPage, error) {
	f.Limit = shareOf(f.Limit, len(e.partitions))
	return inEach(e.partitions, func(p *partition) (recordPage, error) { return p.recordPage(ctx, f) })
}

func (p *partition) recordPage(ctx context.Context, f store.RecordFilter) (recordPage, error) {
	c := p.call("records", f.Due, f.After, microsOf(f.AfterAt), f.Prefix, f.Before(), f.Limit, maxScriptBytes)
	for _, name := range f.Names() {
		c.add(name)
	}
	r, err := p.run(ctx, c)
	if err != nil {
		return recordPage{}, err
	}
	page := recordPage{now: r.time(), nextAt: r.time(), isCutShort: r.bool()}
	for found := r.list(); len(found) > 0; {
		name := found.text()
		page.records = append(page.records, p.readRecord(name, found.packed()))
	}
	return page, nil
}

func (*engine) CreateRecords(context.Context, store.Tx, []store.Record) error { return errNoTx }

func (e *engine) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	defer e.versions.swaps.Add(1)

	// An edit of a schedule can give it another queue, and with that another partition.
	isScheduleEdit := len(swaps) == 1 && len(jobs) == 0 && !store.IsInternal(swaps[0].Name)
	if isScheduleEdit && len(e.partitions) > 1 {
		return nil, e.swapAcrossPartitions(ctx, swaps[0])
	}

	receipts := make([]store.Receipt, len(jobs))
	partitions, groups := byPartition(swaps, func(s store.Swap) *partition { return e.ofQueue(s.Queue) })
	err := writeInEach(partitions, func(p *partition) error { return p.swap(ctx, groups[p], jobs, receipts) })
	if err != nil {
		return nil, err
	}
	return receipts, nil
}

// swap makes swaps that belong in p. It adds the jobs that belong in p too, and fills in their receipts.
func (p *partition) swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec, receipts []store.Receipt) error {
	jobPositions := make([]int, len(jobs)+1)
	position := 0
	for i := range jobs {
		if p.ofQueue(jobs[i].Queue) == p {
			position++
		}
		jobPositions[i+1] = position
	}

	hasJobs := position > 0
	if !hasJobs && !slices.ContainsFunc(swaps, createsSchedule) {
		return p.swapEvenIfFull(ctx, swaps)
	}
	script := "swap"
	if slices.ContainsFunc(swaps, acknowledgesMessage) {
		script = "acknowledge"
	}
	return p.runWithJobs(ctx, p.swapCall(script, swaps, jobPositions), jobs, receipts)
}

func createsSchedule(s store.Swap) bool {
	return s.Old == 0 && s.Value != nil && !store.IsInternal(s.Name)
}

// swapEvenIfFull makes swaps that have no jobs. A full server takes them, because schedules must still be paused and
// deleted there, and because pruning depends on internal records.
func (p *partition) swapEvenIfFull(ctx context.Context, swaps []store.Swap) error {
	c := p.swapCall("swap_records", swaps, noJobPositions)
	c.replicas = p.replicas
	_, err := p.run(ctx, c)
	return err
}

// noJobPositions is the argument of swapCall for swaps that have no jobs.
var noJobPositions = []int{0}

// swapCall begins a call with the arguments of read_swaps in lua/lib/record.lua.
//
// [store.Swap.Job] is a position among all jobs of the call, from 1, or 0 for no job. jobPositions maps it to the
// position among the jobs that are sent to p.
func (p *partition) swapCall(script string, swaps []store.Swap, jobPositions []int) *call {
	c := p.call(script, len(swaps))
	for i := range swaps {
		s := &swaps[i]
		c.add(s.Name, s.Old, s.Version, microsOf(s.NextAt), jobPositions[s.Job], packRecord(&s.Record))
	}
	return c
}

// swapAcrossPartitions makes a swap whose schedule may now be in another partition than the swap's queue.
//
// Two writers can create the same schedule in two partitions at once. So each checks for extra copies afterwards.
func (e *engine) swapAcrossPartitions(ctx context.Context, s store.Swap) error {
	copies, err := e.copiesOf(ctx, s.Name)
	if err != nil {
		return err
	}
	target := e.ofQueue(s.Queue)
	isMove := len(copies) > 0 && e.ofQueue(copies[0].Queue) != target
	if isMove {
		err = e.moveSchedule(ctx, copies[0], s)
	} else {
		err = target.swap(ctx, []store.Swap{s}, nil, nil)
	}
	if err != nil {
		return err
	}

	changedOnlyCopy := !isMove && s.Old != 0 && len(copies) == 1
	if changedOnlyCopy {
		return nil
	}
	return e.deleteExtraCopies(ctx, s)
}

// moveSchedule makes a swap that takes a schedule to another partition. It deletes the current record first, because
// a schedule that is in two partitions would fire twice.
func (e *engine) moveSchedule(ctx context.Context, current store.Record, s store.Swap) error {
	if current.Version != s.Old {
		return store.ErrConflict
	}
	if err := e.deleteRecord(ctx, current); err != nil {
		return err
	}
	// The schedule has left its old partition, so a full server must not refuse it now.
	s.Old = 0
	return e.ofQueue(s.Queue).swapEvenIfFull(ctx, []store.Swap{s})
}

// deleteExtraCopies keeps only the copy of a swap's schedule that is in the first partition, or no copy if the swap
// deletes the schedule. It goes on after a failure, and returns the first error.
func (e *engine) deleteExtraCopies(ctx context.Context, s store.Swap) error {
	extra, firstErr := e.copiesOf(ctx, s.Name)
	if s.Value != nil && len(extra) > 0 {
		extra = extra[1:]
	}
	for _, record := range extra {
		err := e.deleteRecord(ctx, record)
		if firstErr == nil {
			firstErr = err
		}
	}
	return firstErr
}

// copiesOf returns the records that have a name, in the order of their partitions.
func (e *engine) copiesOf(ctx context.Context, name string) ([]store.Record, error) {
	pages, err := e.recordPages(ctx, store.RecordFilter{Name: name, Limit: 1})
	var copies []store.Record
	for _, page := range pages {
		copies = append(copies, page.records...)
	}
	return copies, err
}

func (e *engine) deleteRecord(ctx context.Context, record store.Record) error {
	deletion := store.Swap{Record: store.Record{Name: record.Name}, Old: record.Version}
	return e.ofQueue(record.Queue).swapEvenIfFull(ctx, []store.Swap{deletion})
}
