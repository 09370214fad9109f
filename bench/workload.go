package main

import (
	"fmt"
	"slices"
	"strings"
)

// workload is a part of the table that can be run by itself.
type workload struct {
	name  string
	about string
	rows  func(lineup) []row
	long  bool // left out by default
}

var commonWorkloads = []workload{
	{name: "drain", about: "drain a backlog of 1, 100 and 100,000 keys", rows: drainRows},
	{name: "floor", about: "drain, beside a bare batched pop", rows: floorRows},
	{name: "bulk", about: "enqueue in batches of 1,000", rows: bulkRows},
	{name: "single", about: "enqueue one job a call, from 1 and 64 goroutines", rows: singleRows},
	{name: "serial", about: "drain with one slot and no prefetch", rows: serialRows},
	{name: "steady", about: "300 jobs a second in 40 kinds, for four workers at default settings", rows: steadyRows},
	{name: "kinds", about: "drain 1,000 kinds against 10, and an idle worker with 1,000", rows: kindRows},
	{name: "latency", about: "enqueue to start, in one process and across two", rows: latencyRows},
	{name: "lateness", about: "how late delayed jobs start", rows: latenessRows},
	{name: "slowmix", about: "fast jobs among slow ones, with the prefetch buffer on and off", rows: slowMixRows},
	{name: "noisy", about: "a fresh key's wait behind another's backlog", rows: noisyRows},
	{name: "crash", about: "how soon a killed worker's job runs again (long)", rows: crashRows, long: true},
	{name: "shares", about: "the shares of keys weighted 5:3:1", rows: sharesRows},
	{name: "limits", about: "concurrency and rate limits, as the handlers of three processes see them", rows: limitRows},
	{
		name:  "blocked",
		about: "drain beside 100,000 keys that are paused or at a limit (long)",
		rows:  blockedRows,
		long:  true,
	},
	{name: "limited", about: "drain when every job is under a limit", rows: limitedRows},
	{name: "loose", about: "drain under limits that are far from binding", rows: looseRows},
	{name: "tenants", about: "plans and named limits, as the handlers of three processes see them", rows: tenantRows},
	{name: "plans", about: "drain 100,000 tenants on three plans", rows: planRows},
	{name: "unique", about: "enqueue jobs with unique names, in batches of 1,000", rows: uniqueRows},
	{name: "schedules", about: "10,000 schedules, idle and then due together", rows: scheduleRows},
	{name: "group", about: "drain a group of 1,000,000 members, against plain jobs (long)", rows: groupRows, long: true},
	{name: "final", about: "how soon a final job, an After job and a Then job start", rows: finalRows},
	{name: "steps", about: "drain jobs of three empty steps", rows: stepRows},
	{name: "parked", about: "a drain and a steady load beside 1,000,000 parked jobs (long)", rows: parkedRows, long: true},
	{name: "bridge", about: "move jobs in from the Redis of Resque and of Sidekiq", rows: bridgeRows},
	{name: "idle", about: "an idle worker's use of the CPU", rows: idleRows},
	{name: "submit", about: "submit one job a request over HTTP, from 64 connections", rows: submitRows},
	{name: "remote", about: "drain through a server", rows: remoteRows},
	{name: "polls", about: "a server with 5,000 idle long-polls", rows: pollRows},
	{name: "pages", about: "load the dashboard's pages in Chromium, with 1,000,000 jobs", rows: pageRows},
	{name: "watched", about: "drain with the dashboard open", rows: watchedRows},
	{name: "fleet", about: "drain with 50 worker processes, and with one", rows: fleetRows},
	{name: "backlog", about: "memory and rate with 10,000,000 jobs (long)", rows: backlogRows, long: true},
}

// compared names the workloads that compare weir with its peers, with its store's floor, or with prefetching off.
var compared = strings.Fields("drain floor bulk single serial steady latency lateness slowmix noisy crash wal memory")

// matches reports whether a name is the workload's own, or the name of a set that includes it.
func (w workload) matches(name string) bool {
	switch name {
	case w.name, "all":
		return true
	case "default":
		return !w.long
	case "peers":
		return slices.Contains(compared, w.name)
	}
	return false
}

// selectLineups returns one lineup or all, each with the workloads that a list names.
func selectLineups(store, list string) (selected []lineup, err error) {
	names := strings.Split(list, ",")
	known := []string{"all", "default", "peers"}
	for _, l := range lineups {
		if store != l.name && store != "all" {
			continue
		}
		l.workloads = slices.DeleteFunc(slices.Clone(l.workloads), func(w workload) bool {
			known = append(known, w.name)
			return !slices.ContainsFunc(names, w.matches)
		})
		selected = append(selected, l)
	}
	if selected == nil {
		return nil, fmt.Errorf("no store is named %q", store)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no workload on %s is named %q", store, name)
		}
	}
	return selected, nil
}

// ours returns t as a trial of weir.
func (l lineup) ours(t trial) *trial {
	t.system = l.weir
	return &t
}

// theirs returns t as a trial of each peer.
func (l lineup) theirs(t trial) (trials []*trial) {
	for _, peer := range l.peers {
		t.system = peer
		trials = append(trials, new(t))
	}
	return trials
}

// sized gives a slower system a smaller trial, to keep a run to minutes.
func (t trial) sized(size int) trial {
	t.size = size
	return t
}

// drainRows uses one trial of each peer for every number of keys, since the peers have no keys.
func drainRows(l lineup) []row {
	of := func(keys int) trial {
		return trial{name: "Drain, " + counted(keys, "key"), measure: drain(keys, false), size: 300_000, tuned: true}
	}
	peers := l.theirs(of(1).sized(100_000))
	return []row{
		rateRow(l.ours(of(1)), peers),
		rateRow(l.ours(of(100)), peers),
		rateRow(l.ours(of(100_000)), peers),
	}
}

func bulkRows(l lineup) []row {
	of := func(keys int) trial {
		return trial{name: "Bulk enqueue, " + counted(keys, "key"), measure: bulkEnqueue(keys), size: 300_000}
	}
	peers := l.theirs(of(1).sized(100_000))
	return []row{rateRow(l.ours(of(1)), peers), rateRow(l.ours(of(100)), peers)}
}

func singleRows(l lineup) []row {
	of := func(callers int) trial {
		return trial{name: "Single enqueue, " + counted(callers, "goroutine"), measure: singleEnqueue(callers), size: 3000}
	}
	return []row{
		rateRow(l.ours(of(1)), l.theirs(of(1))),
		rateRow(l.ours(of(64).sized(64_000)), l.theirs(of(64))),
	}
}

func serialRows(l lineup) []row {
	t := trial{name: "One at a time", measure: drain(1, true), size: 3000, slots: 1}
	return []row{rateRow(l.ours(t), l.theirs(t))}
}

func latencyRows(l lineup) []row {
	of := func(where string, on host) []row {
		t := trial{name: "Enqueue to start, " + where, measure: startLatency(on), size: 300, slots: 10}
		ours := l.ours(t)
		peers := l.theirs(t)
		return []row{waitRow("p50", startP50, ours, peers, target{}), waitRow("p99", startP99, ours, peers, target{})}
	}
	return slices.Concat(of("one process", inProcess), of("two processes", ownProcess))
}

func latenessRows(l lineup) []row {
	t := trial{name: "Lateness of delayed jobs", measure: lateness, size: 300, slots: 10}
	return []row{waitRow("p99", startP99, l.ours(t), l.theirs(t), target{})}
}

func slowMixRows(l lineup) (rows []row) {
	loads := []trial{{name: "Slow mix, slots to spare", slots: 200}, {name: "Slow mix, near saturation", slots: 105}}
	for _, load := range loads {
		on := l.ours(load.sized(2000))
		on.measure = slowMix(false)
		off := l.ours(load.sized(2000))
		off.measure = slowMix(true)
		off.name = load.name + ", window off"
		for _, m := range []metric{startP50, startP99, recordedP50, recordedP99} {
			r := waitRow(string(m), m, on, []*trial{off}, timesAtLeast(1))
			r.versus = "window off"
			rows = append(rows, r)
		}
	}
	return rows
}

func noisyRows(l lineup) []row {
	t := trial{name: "Wait behind a noisy neighbour", measure: noisyNeighbour, size: 1_000_000, slots: 20}
	ours := l.ours(t)
	peers := l.theirs(t.sized(20_000))
	return []row{
		waitRow("p50", startP50, ours, peers, target{}),
		waitRow("longest of "+counted(neighbours, "key"), startMax, ours, peers, under(50)),
	}
}

func sharesRows(l lineup) (rows []row) {
	weights := []float64{5, 3, 1}
	t := l.ours(trial{name: "Shares at 5:3:1", measure: shares(weights...), size: 300_000, slots: 10})
	for i, weight := range weights {
		rows = append(rows, row{
			title: fmt.Sprintf("%s, weight %v", t.name, weight),
			unit:  percent,
			ours:  series{t, shareOf(i)},
		})
	}
	return append(rows, row{
		title:  t.name + ", worst relative error",
		unit:   percent,
		ours:   series{t, shareError},
		target: under(2),
	})
}

func idleRows(l lineup) []row {
	t := l.ours(trial{name: "Idle worker", measure: idle, size: 20, unit: "second", slots: 10})
	return []row{{title: t.name + ", share of a core", unit: percent, ours: series{t, cpuShare}, target: under(1)}}
}

func fleetRows(l lineup) []row {
	of := func(workers int) *trial {
		return l.ours(trial{
			name:    fmt.Sprintf("Drain, %d worker processes", workers),
			measure: fleet(workers),
			size:    900_000,
			slots:   10,
		})
	}
	r := rateRow(of(50), []*trial{of(1)})
	r.versus = "one worker"
	late := r
	late.title = r.title + ", second half"
	late.ours.metric = lateRate
	late.theirs = []series{{r.theirs[0].trial, lateRate}}
	return []row{r, late}
}

// backlogRows counts a rate as kept if it is within the 20% by which runs differ. Over the
// whole drain the worker also prunes, because it keeps at most 1,000,000 finished jobs.
func backlogRows(l lineup) []row {
	const size, kept = 10_000_000, 0.8
	big := l.ours(trial{name: "Big backlog", measure: footprint, size: size, slots: 10})
	small := l.ours(trial{name: "Small backlog", measure: footprint, size: size / earlyDivisor, slots: 10})
	of := func(title string, u unit, ours, theirs metric, t target) row {
		return row{
			title:  big.name + ", " + title,
			unit:   u,
			target: t,
			ours:   series{big, ours},
			theirs: []series{{small, theirs}},
			versus: "small backlog",
		}
	}
	return []row{
		of("worker's peak RSS", megabytes, peakRSS, peakRSS, under(100)),
		of(fmt.Sprintf("drain of the first 1/%d", earlyDivisor), perSecond, earlyRate, rate, timesAtLeast(kept)),
		of("whole drain, with pruning", perSecond, rate, rate, timesAtLeast(kept)),
	}
}

func rateRow(ours *trial, theirs []*trial) row {
	return row{title: ours.name, unit: perSecond, ours: series{ours, rate}, theirs: seriesOf(theirs, rate)}
}

func waitRow(which string, m metric, ours *trial, theirs []*trial, t target) row {
	return row{
		title:  ours.name + ", " + which,
		unit:   milliseconds,
		ours:   series{ours, m},
		theirs: seriesOf(theirs, m),
		target: t,
	}
}
