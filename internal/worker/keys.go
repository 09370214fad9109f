package worker

import (
	"context"
	"time"

	"github.com/weir/weir/internal/worker/dispatch"
	"github.com/weir/weir/internal/worker/tenancy"
)

// trackKeys tells the store which keys the worker meets, and the dispatcher whether the store has
// only one, until ctx ends. If the store does not answer, the worker keeps its reserve.
func (w *worker) trackKeys(ctx context.Context, duties upkeep) {
	logFailure := duties.failureLogger(ctx, "cannot find out whether the store serves several keys")
	var expired <-chan time.Time // fires if the worker goes on meeting no key, and so does not check
	for {
		select {
		case <-w.metKeys:
		case <-expired:
			w.update((*dispatch.Dispatcher).ForgetOnlyKey)
			continue
		case <-ctx.Done():
			ctx, cancel := context.WithTimeout(w.baseCtx, finalWait/2)
			defer cancel()
			_ = w.keys.Flush(ctx) // The next worker to meet those keys records them.
			return
		}
		logFailure(w.checkKeys(ctx))
		var onlyKey *string
		w.update(func(d *dispatch.Dispatcher) {
			onlyKey = w.keys.OnlyKey()
			d.SetOnlyKey(onlyKey)
			w.startRunners(time.Now())
		})
		expired = nil
		if onlyKey != nil {
			expired = time.After(tenancy.TrustFor)
		}
		sleep(ctx, tenancy.CheckEvery, nil)
	}
}

func (w *worker) checkKeys(ctx context.Context) error {
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return w.keys.Check(ctx)
}

// passOnSeenKeys gives the tracker the keys that the dispatcher has met. The caller holds the lock.
func (w *worker) passOnSeenKeys() {
	if seen := w.dispatcher.TakeSeenKeys(); len(seen) > 0 {
		w.keys.See(seen)
		w.metKeys.notify()
	}
}
