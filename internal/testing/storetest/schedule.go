package storetest

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for schedules and their ticks.

// schedule sets s, with defaults for its name and job, and reports whether that changed it.
func (h *harness) schedule(s weir.Schedule) bool {
	h.Helper()
	if s.Name == "" {
		s.Name = "s"
	}
	if s.Job.Kind() == "" {
		s.Job = kind.Spec(s.Name)
	}
	changed, err := h.client.SetSchedule(h.ctx, s)
	h.ok(err)
	return changed
}

func (h *harness) scheduleInfo(name string) *weir.ScheduleInfo {
	h.Helper()
	info, err := h.client.Schedule(h.ctx, name)
	h.ok(err)
	return info
}

// tickOutcomes returns the outcomes in a schedule's history, separated by spaces.
func (h *harness) tickOutcomes(name string) string {
	h.Helper()
	var outcomes []string
	for _, tick := range h.scheduleInfo(name).History {
		outcomes = append(outcomes, string(tick.Outcome))
	}
	return strings.Join(outcomes, " ")
}

// recordTicks returns a handler that records the minute and second of each job's tick.
func recordTicks(log *recorder) handler {
	return func(_ context.Context, j *job) error {
		log.record(j.Tick.Format("04:05"))
		return nil
	}
}

func oneJobForATick(h *harness) {
	spec := kind.Spec("payload", weir.Key("k"), weir.Priority(3), weir.Attempts(7), weir.Meta("m", "v"))
	h.schedule(weir.Schedule{Cron: "*/2 * * * * *", Job: spec})
	var ticks recorder
	for i := range 4 {
		w := h.worker(1, recordTicks(&ticks))
		if i%2 == 1 {
			w.link.loseEvery = 3
		}
		w.start()
	}
	sleep(11900 * time.Millisecond)
	h.equal("ticks", ticks.String(), "00:02 00:04 00:06 00:08 00:10")

	j := h.get(h.scheduleInfo("s").History[0].Job)
	h.equal("a job",
		[]any{string(j.Payload), j.Key, j.Priority, j.MaxAttempts, j.Meta["m"]},
		[]any{`"payload"`, "k", 3, 7, "v"})
}

func settingAScheduleAgain(h *harness) {
	next := func() string { return h.scheduleInfo("s").Next[0].Format("04:05") }
	h.equal("changed at first", h.schedule(weir.Schedule{Cron: "@every 10s"}), true)
	h.jump(3 * time.Second)
	h.equal("changed by the same", h.schedule(weir.Schedule{Cron: "@every  10s", Zone: "UTC"}), false)
	elsewhere := kind.Spec("", weir.Queue("elsewhere"))
	h.equal("changed by its job", h.schedule(weir.Schedule{Cron: "@every 10s", Job: elsewhere}), true)
	h.equal("next", next(), "00:10")
	h.equal("changed by its ticks", h.schedule(weir.Schedule{Cron: "@every 20s"}), true)
	h.equal("next", next(), "00:23")
}

func restartAcrossATick(h *harness) {
	for _, missed := range []weir.Missed{weir.MissedLatest, weir.MissedNone} {
		var ticks recorder
		run := func(d time.Duration) {
			var workers []*worker
			for range 2 {
				h.schedule(weir.Schedule{Cron: "* * * * *", Missed: missed})
				workers = append(workers, h.worker(1, recordTicks(&ticks)).start())
			}
			sleep(d)
			for _, w := range workers {
				h.ok(w.stop())
			}
		}
		tick := h.now().Truncate(time.Minute).Add(time.Minute)
		run(tick.Sub(h.now()) - 3*time.Second)
		sleep(4 * time.Second)
		run(3 * time.Second)
		h.equal("ticks", ticks.String(), tick.Format("04:05"))
	}
}

func clockChanges(h *harness) {
	zone, err := time.LoadLocation("America/New_York")
	h.ok(err)
	for _, c := range []struct {
		friday time.Time
		want   string
	}{
		{
			time.Date(2027, 3, 12, 12, 0, 0, 0, zone),
			"b Sat01:30EST c Sat02:30EST b Sun01:30EST c Sun03:00EDT b Mon01:30EDT c Mon02:30EDT a Mon06:00EDT",
		},
		{
			time.Date(2027, 11, 5, 12, 0, 0, 0, zone),
			"b Sat01:30EDT c Sat02:30EDT b Sun01:30EDT c Sun02:30EST b Mon01:30EST c Mon02:30EST a Mon06:00EST",
		},
	} {
		h.jump(c.friday.Sub(h.now()))
		for name, cron := range map[string]string{"a": "0 6 * * mon", "b": "30 1 * * *", "c": "30 2 * * *"} {
			h.schedule(weir.Schedule{Name: name, Cron: cron, Zone: zone.String(), Missed: weir.MissedNone})
		}
		var ticks recorder
		w := h.worker(1, func(_ context.Context, j *job) error {
			ticks.record(j.Schedule + " " + j.Tick.In(zone).Format("Mon15:04MST"))
			return nil
		})
		for range 3 * 48 {
			w.drain()
			h.jump(30 * time.Minute)
		}
		h.equal("ticks", ticks.String(), c.want)
	}
}

func missedTicks(h *harness) {
	ticks := map[string]*recorder{"latest": {}, "all": {}, "none": {}}
	h.schedule(weir.Schedule{Name: "latest", Cron: "*/10 * * * *"})
	h.schedule(weir.Schedule{Name: "all", Cron: "*/10 * * * *", Missed: weir.MissedAll, Window: 30 * time.Minute})
	h.schedule(weir.Schedule{Name: "none", Cron: "*/10 * * * *", Missed: weir.MissedNone})
	h.jump(55 * time.Minute)
	h.worker(1, func(ctx context.Context, j *job) error { return recordTicks(ticks[j.Schedule])(ctx, j) }).drain()

	h.equal("ticks",
		[]string{ticks["latest"].String(), ticks["all"].String(), ticks["none"].String()},
		[]string{"50:00", "30:00 40:00 50:00", ""})
	h.equal("outcomes of ticks",
		[]string{h.tickOutcomes("latest"), h.tickOutcomes("all"), h.tickOutcomes("none")},
		[]string{"missed added", "missed added added added", "missed"})
	missed := h.scheduleInfo("latest").History[0]
	h.equal("missed", missed.At.Format("04")+" to "+missed.Through.Format("04"), "10 to 40")
}

func overlappingTicks(h *harness) {
	ticks := map[string]*recorder{"allow": {}, "skip": {}, "wait": {}}
	for name := range ticks {
		h.schedule(weir.Schedule{Name: name, Cron: "@every 2s", Overlap: weir.Overlap(name)})
	}
	w := h.worker(10, func(ctx context.Context, j *job) error {
		ticks[j.Schedule].record(j.Tick.Format("5@") + h.now().Format("5"))
		return work(ctx, 5*time.Second)
	}).start()
	sleep(9 * time.Second)
	h.equal("ticks and starts", []string{ticks["allow"].String(), ticks["skip"].String(), ticks["wait"].String()},
		[]string{"2@2 4@4 6@6 8@8", "2@2 8@8", "2@2 6@7"})
	h.equal("outcomes of ticks",
		[]string{h.tickOutcomes("skip"), h.tickOutcomes("wait")},
		[]string{"added skipped skipped added", "added added replaced added"})
	w.kill()
}

func scheduleIsManaged(h *harness) {
	empty := h.CountStored()
	var ticks recorder
	h.schedule(weir.Schedule{Cron: "*/2 * * * * *", Missed: weir.MissedAll})
	w := h.worker(1, recordTicks(&ticks)).start()
	sleep(3 * time.Second)
	h.ok(h.client.PauseSchedule(h.ctx, "s"))
	h.schedule(weir.Schedule{Cron: "*/2 * * * * *", Missed: weir.MissedAll, Window: time.Hour})
	sleep(2 * time.Second)
	_, err := h.client.RunSchedule(h.ctx, "s")
	h.ok(err)
	sleep(2 * time.Second)
	h.ok(h.client.ResumeSchedule(h.ctx, "s"))
	sleep(2 * time.Second)
	h.ok(h.client.DeleteSchedule(h.ctx, "s"))
	sleep(2 * time.Second)
	h.equal("ticks", ticks.String(), "00:02 00:05 00:08")
	h.equal("pausing one that is gone", h.client.PauseSchedule(h.ctx, "s"), weir.ErrNoSchedule)

	h.ok(w.stop())
	h.jump(8 * 24 * time.Hour)
	h.upkeep()
	h.equal("records", h.CountStored(), empty)
}

func tickMeetsACap(h *harness) {
	h.setKey("full", weir.KeySettings{MaxBacklog: 1})
	h.ok(h.client.PauseKey(h.ctx, queue, "full"))
	h.schedule(weir.Schedule{Name: "capped", Cron: "@every 1s", Job: kind.Spec("", weir.Key("full"))})
	h.schedule(weir.Schedule{Name: "free", Cron: "@every 1s"})
	h.worker(1, nothing).start()
	sleep(3500 * time.Millisecond)
	h.equal("outcomes of ticks",
		[]string{h.tickOutcomes("capped"), h.tickOutcomes("free")},
		[]string{"added backlog_full backlog_full", "added added added"})
	_, err := h.client.RunSchedule(h.ctx, "capped")
	h.equal("running it", err, weir.ErrBacklogFull)
}

func ticksAreJittered(h *harness) {
	for i := range 20 {
		h.schedule(weir.Schedule{
			Name:   strconv.Itoa(i),
			Cron:   "@hourly",
			Jitter: time.Minute,
			Job:    kind.Spec("", weir.Delay(10*time.Minute)),
		})
	}
	h.jump(time.Hour)
	h.worker(1, nothing).drain()
	delays := map[time.Duration]bool{}
	for j, err := range h.client.List(h.ctx, weir.Filter{}) {
		h.ok(err)
		delays[j.RunAt.Sub(h.now())] = true
		h.between("seconds of delay", int(j.RunAt.Sub(h.now()).Seconds()), 600, 659)
	}
	h.between("different delays", len(delays), 15, 20)
}

func manySchedules(h *harness) {
	const n = 600
	for i := range n {
		h.schedule(weir.Schedule{Name: strconv.Itoa(i), Cron: "@hourly"})
	}
	idle, err := h.direct.Records(h.ctx, store.RecordFilter{Due: true, Limit: store.MaxPage})
	h.ok(err)
	h.equal("what an idle worker reads", idle, store.RecordPage{Now: h.now(), NextAt: h.now().Add(time.Hour)})
	listed := 0
	for _, err := range h.client.Schedules(h.ctx) {
		h.ok(err)
		listed++
	}
	h.equal("listed", listed, n)

	h.jump(time.Hour - time.Second)
	for range 3 {
		h.worker(50, nothing).start()
	}
	sleep(2 * time.Second)
	h.equal("jobs, and successes", []int{len(h.list(weir.Filter{})), h.stats().Succeeded}, []int{n, n})
}
