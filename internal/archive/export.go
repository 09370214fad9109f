package archive

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"hash"
	"io"
	"time"

	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// exporter writes one store to one file.
type exporter struct {
	store   store.Store
	encoder *json.Encoder
	sum     hash.Hash // of the lines written so far
	counts  Counts
	lastID  int64 // of the last job written

	needs map[string]bool // those that have been written
	flows flowExport

	ordered  map[string]bool // the queues that are ordered
	replaced map[string]bool // the queues that forceReplacements has dealt with
}

// Export writes a store, which may be in use. Every job that exists throughout the export is written once, as it was
// when it was read. So is every job that such a job had enqueued by then. Export calls progress with the number of
// jobs written so far.
func Export(ctx context.Context, s store.Store, to io.Writer, progress func(jobs int)) (Counts, error) {
	out := bufio.NewWriterSize(to, bufferSize)
	e := &exporter{store: s, sum: sha256.New(), ordered: map[string]bool{}, replaced: map[string]bool{}}
	e.needs = map[string]bool{}
	e.encoder = json.NewEncoder(io.MultiWriter(out, e.sum))
	e.encoder.SetEscapeHTML(false)
	if err := e.writeAll(ctx, progress); err != nil {
		return e.counts, err
	}
	return e.counts, out.Flush()
}

func (e *exporter) writeAll(ctx context.Context, progress func(jobs int)) error {
	// The schedules are read before the jobs. A tick that fires in between may then be repeated after a restore, but
	// is never lost.
	schedules, err := e.readSchedules(ctx)
	if err != nil {
		return err
	}
	first := header{Format: format, ID: rand.Text(), CreatedAt: time.Now().UTC()}
	if err := e.write(line{Header: &first}); err != nil {
		return err
	}
	if err := e.writeQuotas(ctx); err != nil {
		return err
	}
	if err := e.writeSettings(ctx); err != nil {
		return err
	}
	if err := e.writeJobs(ctx, progress); err != nil {
		return err
	}
	if err := e.writeFlows(ctx); err != nil {
		return err
	}
	for _, l := range schedules {
		var needs []string
		if e.flows.latest.IsUsable && l.Schedule.hasLinks() {
			needs = append(needs, needsFlow)
		}
		if err := e.writeNeeding(l, needs...); err != nil {
			return err
		}
	}
	last := endOf(e.counts, e.sum)
	return e.write(line{End: &last})
}

func (e *exporter) write(lines ...line) error {
	for _, l := range lines {
		e.counts.add(&l)
		if err := e.encoder.Encode(l); err != nil {
			return err
		}
	}
	return nil
}

// writeJob writes a job's line, after those that say what it needs.
func (e *exporter) writeJob(j *job) error {
	var needs []string
	if j.hasOrder() {
		needs = append(needs, needsOrder)
	}
	if len(j.Costs) > 0 {
		needs = append(needs, needsCosts)
	}
	if j.hasFlow() {
		needs = append(needs, needsFlow)
	}
	return e.writeNeeding(line{Job: j}, needs...)
}

// writeNeeding writes a line, after one for each of its needs that no earlier line has had.
func (e *exporter) writeNeeding(l line, needs ...string) error {
	for _, need := range needs {
		if e.needs[need] {
			continue
		}
		e.needs[need] = true
		if err := e.write(line{Needs: need}); err != nil {
			return err
		}
	}
	return e.write(l)
}

// writeSettings writes a line for each queue and key whose settings are not the defaults.
func (e *exporter) writeSettings(ctx context.Context) error {
	queues, err := e.store.Stats(ctx)
	if err != nil {
		return err
	}
	for _, stats := range queues {
		if stats.Name == OwnQueue {
			continue
		}
		e.ordered[stats.Name] = stats.Ordered
		if err := e.writeQueueSettings(ctx, &stats); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) writeQueueSettings(ctx context.Context, stats *store.QueueStats) error {
	var lines []line
	if q := queueOf(stats); !q.isDefault() {
		lines = append(lines, line{Queue: q})
	}
	keys, err := e.store.Keys(ctx, stats.Name, nil)
	if err != nil {
		return err
	}
	for _, k := range keys.Keys {
		if k.KeySettings != store.BlankKey.KeySettings {
			lines = append(lines, line{Key: keyOf(stats.Name, k.Name, k.KeySettings)})
		}
	}
	return e.write(lines...)
}

// readSchedules returns a line for each schedule.
func (e *exporter) readSchedules(ctx context.Context) ([]line, error) {
	var lines []line
	filter := store.RecordFilter{After: store.AfterInternal, Limit: store.MaxPage}
	for {
		page, err := e.store.Records(ctx, filter)
		if err != nil {
			return nil, err
		}
		if len(page.Records) == 0 {
			return lines, nil
		}
		for _, record := range page.Records {
			lines = append(lines, line{Schedule: scheduleOf(&record)})
			filter.After = record.Name
		}
	}
}

// scheduleOf returns a schedule's line. A schedule that this program cannot use is copied as it is stored.
func scheduleOf(stored *store.Record) *schedule {
	s := &schedule{Name: stored.Name, NextAt: stored.NextAt}
	record, err := cron.Read(stored)
	isUsable := err == nil &&
		record.Job.Queue == stored.Queue &&
		valid.Spec(new(record.Job.Spec()), valid.MaxBatchBytes) == nil
	if isUsable {
		s.Record = record.Bytes()
	} else {
		s.Unread = &unreadSchedule{Queue: stored.Queue, Record: stored.Value}
	}
	return s
}
