package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/weir/weir"
)

// listKeys implements "weir stats --keys". limit is how many keys to list, or 0 for all.
func (a *app) listKeys(ctx context.Context, c *weir.Client, queue string, limit int, asJSON bool) error {
	keys, err := c.Keys(ctx, queue)
	if err != nil {
		return err
	}
	total := len(keys)
	if limit > 0 {
		keys = keys[:min(total, limit)]
	}
	switch {
	case asJSON:
		return writeJSON(a.stdout, map[string]any{"queue": queue, "keys": keys, "total": total})
	case total == 0:
		a.console.say("no key of queue %q has unfinished jobs, settings or recent runs", queue)
		return a.noteEmptyQueues(ctx, c, queue)
	}

	t := newTable(a.stdout,
		"KEY", "SCHEDULED", "READY", "RUNNING", "OLDEST", "TIME", "SHARE", "WAIT", "WEIGHT", "LIMITS", "BLOCKED")
	for _, k := range keys {
		t.add(keyRow(k)...)
	}
	t.flush()
	if len(keys) < total {
		a.console.say("these are the busiest %d of %d keys; --limit 0 lists all", len(keys), total)
	}
	return nil
}

func keyRow(k weir.KeyStats) []string {
	var blocked []string
	for _, reason := range k.Blocked {
		blocked = append(blocked, blockedBy[reason.Cause])
	}
	settings := k.InForce
	limits := describeLimits("", settings.Concurrency, settings.Rate, settings.MaxBacklog)
	slotTime, share, wait := usageTexts(k)
	return []string{
		cmp.Or(k.Key, `""`),
		strconv.Itoa(k.Scheduled),
		strconv.Itoa(k.Ready),
		strconv.Itoa(k.Running),
		oldestText(k.Ready, k.OldestReady),
		slotTime,
		share,
		wait,
		weightText(settings.Weight),
		strings.Join(limits, ", "),
		strings.Join(blocked, ", "),
	}
}

// usageTexts returns the columns TIME, SHARE and WAIT, which are "-" for a key with no recent runs.
func usageTexts(k weir.KeyStats) (slotTime, share, wait string) {
	if k.SlotTime == 0 && k.Wait == 0 {
		return "-", "-", "-"
	}
	return shortDuration(k.SlotTime), percent(k.SlotShare), shortDuration(k.Wait)
}

// blockedBy has the words of the BLOCKED column.
var blockedBy = map[weir.Cause]string{
	weir.CauseKeyPaused:      "paused",
	weir.CauseTenantPaused:   "tenant paused",
	weir.CauseKeySnoozed:     "snoozed",
	weir.CauseBehindJob:      "in order",
	weir.CauseKeyConcurrency: "concurrency",
	weir.CauseKeyRate:        "rate",
}
