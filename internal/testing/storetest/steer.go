package storetest

import (
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// This file has the cases for [store.Steering].

// steer claims up to n jobs into free slots, and returns their keys in order.
func (l *lease) steer(n int, steering store.Steering) (keys string, status store.Status) {
	l.Helper()
	got, status := l.ask(store.Want{Count: n, Slots: n, Steering: steering})
	var all strings.Builder
	for _, c := range got {
		all.WriteString(c.Key)
	}
	return all.String(), status
}

func skippedKeysGiveWay(h *harness) {
	h.addBacklog("a", 5, weir.Priority(-1))
	h.addBacklog("a", 5)
	h.addBacklog("b", 2)
	h.addBacklog("c", 1, weir.Priority(1))
	l := h.lease()
	keys, status := l.steer(10, store.Steering{Skip: []string{"a"}})
	h.equal("keys", keys, "bbc")
	h.equal("jobs that others can claim", status.Ready, 5)
	keys, _ = l.steer(2, store.Steering{})
	h.equal("keys once it is not skipped", keys, "aa")
}

func capsHoldBackTheirPriority(h *harness) {
	h.addBacklog("a", 10)
	h.addBacklog("b", 10)
	h.addBacklog("c", 3)
	h.addBacklog("d", 10, weir.Priority(1))
	l := h.lease()
	keys, _ := l.steer(10, store.Steering{Caps: []store.Cap{{Key: "a", Jobs: 0}, {Key: "b", Jobs: 2}}})
	h.equal("keys", keys, "bcbcc")

	got, _ := l.ask(store.Want{Count: 8, Slots: 8, Run: 5, Steering: store.Steering{
		Caps: []store.Cap{{Key: "a", Jobs: 3}},
	}})
	h.equal("runs", []int{got.count("a"), got.count("b")}, []int{3, 5})
}

func chargesMoveLanes(h *harness) {
	h.addBacklog("a", 20)
	h.addBacklog("b", 20)
	l := h.lease()
	charge := func(key string, starts float64) store.Steering {
		return store.Steering{Charges: []store.Charge{{Key: key, Amount: int64(starts * fair.PerStart)}}}
	}
	keys, _ := l.steer(6, charge("a", 2.5))
	h.equal("keys after a charge", keys, "bbbaba")
	keys, _ = l.steer(6, charge("a", -4))
	h.equal("keys after a refund", keys, "aaaaba")

	l.steer(0, charge("c", 3))
	h.addBacklog("c", 20)
	keys, _ = l.steer(4, store.Steering{})
	h.equal("jobs of a key that was charged while it had none", strings.Count(keys, "c"), 0)
}

func chargeTakesAwayCredit(h *harness) {
	h.addBacklog("a", 300)
	h.addBacklog("b", 300)
	l := h.lease()
	l.steer(200, store.Steering{Skip: []string{"a"}})
	keys, _ := l.steer(100, store.Steering{Charges: []store.Charge{{Key: "a"}}})
	h.between("jobs in a row for the key that was skipped", strings.Index(keys, "b"), 16, 17)
}

func peekListsLanes(h *harness) {
	h.setWeight("b", 3)
	h.addBacklog("a", 5, weir.Priority(-1))
	for _, key := range []string{"a", "b", "c", "d"} {
		h.addBacklog(key, 2)
	}
	l := h.lease()
	_, status := l.steer(0, store.Steering{Skip: []string{"a"}, Peek: 2})
	h.equal("lanes", status.Lanes, []store.LaneStatus{
		{Key: "a", Priority: -1, Weight: fair.One, Ready: 5},
		{Key: "b", Weight: 3 * fair.One, Ready: 2},
		{Key: "c", Weight: fair.One, Ready: 2},
	})
	h.equal("the weight of their band", status.BandWeight, 6*fair.One)
	h.equal("shares jobs", status.ShareJobs, false)

	h.setQueue(weir.QueueSettings{Share: weir.ShareJobs})
	_, status = l.steer(2, store.Steering{Skip: []string{"a"}, Peek: 1})
	h.equal("weights", status.Weights, map[string]fair.Weight{"b": 3 * fair.One})
	h.equal("shares jobs once that is set", status.ShareJobs, true)
}

func newLaneIsNoticed(h *harness) {
	h.addBacklog("a", 5, weir.Priority(-1))
	h.addBacklog("a", 5)
	h.lease().start(1)
	var notices recorder
	defer h.direct.Watch(store.Work, []string{queue}, notices.record)()
	sleep(time.Second)

	before := notices.count(queue)
	h.add("b", weir.Key("b"))
	sleep(100 * time.Millisecond)
	h.between("notices of a key's first job, behind another's backlog", notices.count(queue)-before, 1, 2)
}
