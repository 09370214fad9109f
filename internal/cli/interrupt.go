package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

var errInterrupted = errors.New("interrupted")

// catchInterrupts returns contexts that end, with errInterrupted as the cause,
// at the first and at the second Ctrl-C or SIGTERM. A third kills the process,
// as does any after release.
func catchInterrupts(ctx context.Context) (first, second context.Context, release func()) {
	second, endSecond := context.WithCancelCause(ctx)
	first, endFirst := context.WithCancelCause(second)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)

	var wg sync.WaitGroup
	wg.Go(func() {
		defer signal.Stop(signals)
		for _, end := range []context.CancelCauseFunc{endFirst, endSecond} {
			select {
			case <-signals:
				end(errInterrupted)
			case <-second.Done():
				return
			}
		}
	})
	return first, second, func() {
		endSecond(nil)
		wg.Wait()
	}
}

// whenDone is [context.AfterFunc], but once unhook has returned, f has too.
func whenDone(ctx context.Context, f func()) (unhook func()) {
	returned := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(returned)
		f()
	})
	return func() {
		if !stop() {
			<-returned
		}
	}
}
