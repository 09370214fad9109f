package manifest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// weir sets up the queues whose names begin with this for itself, so a file neither lists nor prunes them.
const internalQueuePrefix = "weir."

func isInternalQueue(name string) bool { return strings.HasPrefix(name, internalQueuePrefix) }

// Read returns a store's entries, without the fields that have their defaults. retention is the default for queues.
// A schedule that cannot be read has no fields.
func Read(ctx context.Context, s store.Store, retention store.Retention) (Entries, error) {
	all := Entries{}
	view, err := quota.NewCache(s).Current(ctx)
	if err != nil {
		return nil, err
	}
	for name, limit := range view.Limits {
		e := all.at(ID{Kind: Limit, Name: name})
		e.addLimits("", limit.Total.Stored())
		e.addLimits("key-", limit.PerKey.Stored())
	}
	for name, terms := range view.Plans {
		all.at(ID{Kind: Plan, Name: name}).addTerms(terms)
	}
	for tenant, err := range quota.Tenants(ctx, s) {
		if err != nil {
			return nil, fmt.Errorf("list tenants: %w", err)
		}
		e := all.at(ID{Kind: Tenant, Name: tenant.Key})
		e.add("plan", tenant.Plan, "")
		e.addTerms(tenant.Terms)
	}
	for queue, limits := range view.Uses {
		all.at(ID{Kind: Queue, Name: queue}).Fields = []Field{{Name: "uses", List: limits}}
	}
	if err := all.readQueues(ctx, s, retention); err != nil {
		return nil, err
	}
	for status, err := range (schedule.Schedules{Store: s}).All(ctx) {
		if err != nil {
			return nil, err
		}
		e := all.at(ID{Kind: Schedule, Name: status.Name})
		if status.Record != nil {
			e.addSchedule(&status.Record.Definition)
		}
	}

	for id, e := range all {
		isBlank := len(e.Fields) == 0 && id.Kind.existsOnlyBySettings()
		if outer := id.outer(); isBlank || outer.Kind == Queue && isInternalQueue(outer.Name) {
			delete(all, id)
		}
	}
	return all, nil
}

// at returns the entry with an ID, and creates it if it is missing.
func (all Entries) at(id ID) *Entry {
	if all[id] == nil {
		all[id] = &Entry{ID: id}
	}
	return all[id]
}

func (all Entries) readQueues(ctx context.Context, s store.Store, retention store.Retention) error {
	queues, err := s.Stats(ctx)
	if err != nil {
		return fmt.Errorf("list queues: %w", err)
	}
	for _, q := range queues {
		e := all.at(ID{Kind: Queue, Name: q.Name})
		e.addLimits("", q.Limits)
		e.addLimits("key-", q.KeyLimits)
		if q.ShareJobs {
			e.add("share", string(weir.ShareJobs), "")
		}
		e.add("ordered", strconv.FormatBool(q.Ordered), "false")
		defaults := retentionTexts(retention)
		texts := retentionTexts(q.Retention)
		for _, name := range []string{"keep", "keep-failed", "keep-count"} {
			e.add(name, texts[name], defaults[name])
		}

		keys, err := s.Keys(ctx, q.Name, nil)
		if err != nil {
			return fmt.Errorf("read the keys of queue %q: %w", q.Name, err)
		}
		for _, k := range keys.Keys {
			if k.KeySettings != store.BlankKey.KeySettings {
				e := all.at(ID{Kind: Key, Queue: q.Name, Name: k.Name})
				e.add("weight", weightText(k.Weight), "1")
				e.addLimits("", k.Limits)
			}
		}
	}
	return nil
}

// add adds a field, unless its text is the default.
func (e *Entry) add(name, text, byDefault string) {
	if text != byDefault {
		e.Fields = append(e.Fields, Field{Name: name, Text: text})
	}
}

func (e *Entry) addDuration(name string, d, byDefault time.Duration) {
	e.add(name, durationText(d), durationText(byDefault))
}

func (e *Entry) addMap(name string, pairs map[string]string) {
	if len(pairs) > 0 {
		e.Fields = append(e.Fields, Field{Name: name, Map: pairs})
	}
}

func (e *Entry) addTerms(terms quota.Terms) {
	e.add("weight", weightText(terms.Weight), "0")
	e.addLimits("", terms.Stored())
}

func (e *Entry) addLimits(prefix string, l store.Limits) {
	rate := limitText(l.Rate.Count)
	if l.Rate.Count > 0 {
		rate += "/" + durationText(l.Rate.Per)
	}
	e.add(prefix+"concurrency", limitText(l.Concurrency), "0")
	e.add(prefix+"rate", rate, "0")
	e.add(prefix+"burst", strconv.Itoa(max(1, l.Rate.Burst)), "1")
	e.add(prefix+"max-backlog", limitText(l.Backlog), "0")
}

func (e *Entry) addSchedule(d *cron.Definition) {
	e.add("cron", d.Cron, "")
	e.add("tz", d.Zone, "UTC")
	e.addDuration("jitter", d.Jitter, 0)
	e.add("missed", d.Missed, cron.MissedLatest)
	e.addDuration("window", d.Window, 0)
	e.add("overlap", d.Overlap, schedule.OverlapAllow)
	e.addJob(d.Job.Spec())
}

var duplicates = map[store.OnDuplicate]weir.Duplicate{store.Replace: weir.Replace, store.Throttle: weir.Throttle}

func (e *Entry) addJob(job store.Spec) {
	e.add("kind", job.Kind, "")
	if payload := string(job.Payload); payload != "{}" {
		e.Fields = append(e.Fields, payloadField(payload))
	}
	e.add("queue", job.Queue, job.Kind)
	e.add("key", job.Key, "")
	e.add("priority", strconv.Itoa(int(job.Priority)), "0")
	e.add("urgent", strconv.FormatBool(job.Urgent), "false")
	e.add("sequence", job.Sequence, "")
	costs := map[string]string{}
	for limit, cost := range job.Costs() {
		costs[limit] = strconv.FormatInt(cost, 10)
	}
	e.addMap("cost", costs)
	e.addDuration("expire", job.Expire, 0)
	e.add("attempts", strconv.Itoa(job.Policy.Attempts), strconv.Itoa(store.DefaultPolicy.Attempts))
	e.addDuration("backoff", job.Policy.Backoff, store.DefaultPolicy.Backoff)
	e.addDuration("timeout", job.Policy.Timeout, 0)
	e.add("max-stalls", strconv.Itoa(job.Policy.MaxStalls), strconv.Itoa(store.DefaultPolicy.MaxStalls))
	e.addMap("meta", enqueue.DecodeMeta(job.Meta))
	e.addHook(&job)
	e.add("unique", job.Unique.Name, "")
	e.add("on-duplicate", string(duplicates[job.OnDuplicate]), "")
	e.addDuration("unique-for", job.Unique.Period, 0)
	e.addDuration("max-wait", job.MaxWait, 0)
	e.addDuration("in", job.Delay, 0)
}

// addHook adds the kind of a job's failure hook. Only a Go program can give the hook a payload or options.
func (e *Entry) addHook(job *store.Spec) {
	links, _ := flow.LinksOf(&job.Body) // Metadata is validated before it is stored.
	hook := links.OnFailure
	if hook == nil {
		return
	}
	e.add("on-failure", hook.Kind, "")
	plain := store.Body{Kind: hook.Kind, Queue: hook.Kind, Key: job.Key, Policy: store.DefaultPolicy}
	plain.Payload = []byte("{}")
	if *hook != flow.JobOf(&store.Spec{Body: plain}) {
		e.Omits = "the payload and options of its on-failure job"
	}
}

// retentionTexts returns the texts of a queue's three fields of retention, by name.
func retentionTexts(r store.Retention) map[string]string {
	count := strconv.Itoa(r.KeepCount)
	if r.KeepCount == store.NoLimit {
		count = "none"
	}
	return map[string]string{"keep": durationText(r.Keep), "keep-failed": durationText(r.KeepFailed), "keep-count": count}
}

func limitText(n int) string {
	if n == store.NoLimit {
		return "unlimited"
	}
	return strconv.Itoa(n)
}

func weightText(w fair.Weight) string {
	return strconv.FormatFloat(float64(w)/float64(fair.One), 'f', -1, 64)
}

var zeroUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")

func durationText(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d == store.NoLimit:
		return "none"
	case d > day && d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	default:
		return zeroUnits.Replace(d.String())
	}
}
