package postgres_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func TestAnEnqueueNotifiesUnlessAnotherIsDoingSo(t *testing.T) {
	_, at, conn := fresh(t)
	listener, channel := at.connect(t), scalar[string](conn, at.routines("SELECT weir.channel()"))
	run(listener, "LISTEN "+pgx.Identifier{channel}.Sanitize())
	next := func() string { return must(listener.WaitForNotification(t.Context())).Payload }

	// An open transaction keeps nobody silent until it has begun to commit.
	open := at.connect(t)
	run(open, "BEGIN; SELECT enqueue('open')")
	run(conn, "SELECT enqueue_many('many', array_fill('1'::text, ARRAY[1000]))")
	live.Equal(t, "notice", next(), "work many")

	run(open, at.routines("SELECT weir.notify('work open')")) // as its commit would
	run(conn, "SELECT enqueue('silent')")
	run(open, "COMMIT")
	run(conn, "SELECT enqueue('last')")
	live.Equal(t, "notices", []string{next(), next()}, []string{"work open", "work last"})
}

func TestAWatcherHearsOfSilentJobsAndOutlivesItsConnection(t *testing.T) {
	_, at, conn := fresh(t)
	heard := make(chan string, 1000)
	defer store.Of(open(t, at.url())).Watch(store.Work, []string{"q"}, func(queue string) { heard <- queue })()
	expect := func(what string) {
		live.Await(t, what, func() bool { return len(heard) > 0 })
		live.Equal(t, "queue", <-heard, "q")
	}
	expect("it has first looked")

	run(conn, "SET weir_option.notify = off; SELECT enqueue('q')")
	expect("it finds the silent job")

	live.Equal(t, "listeners ended", scalar[int](conn, `
		SELECT count(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity
		WHERE usename = user AND query LIKE '%signals%' AND pid <> pg_backend_pid()`), 1)
	expect("it has looked again")
	run(conn, "RESET weir_option.notify; SELECT enqueue('q')")
	expect("it hears of the next job")
}

func TestAWatcherOfManyQueuesFindsASilentJobThatCommitsLate(t *testing.T) {
	_, at, conn := fresh(t)
	var queues []string
	for n := range 100 {
		queues = append(queues, fmt.Sprint("q", n))
	}
	settled := func() *int64 { return scalar[*int64](conn, at.routines("SELECT weir.settled_draws(NULL)")) }
	live.Equal(t, "settled at first", settled() != nil, true)
	late := at.connect(t)
	run(late, "SET weir_option.notify = off; BEGIN; SELECT enqueue('q7')")
	live.Equal(t, "settled while the enqueue is open", settled() != nil, false)

	heard := make(chan string, 1000)
	defer store.Of(open(t, at.url())).Watch(store.Work, queues, func(queue string) { heard <- queue })()
	live.Await(t, "it has first looked", func() bool { return len(heard) == len(queues) })
	for range queues {
		<-heard
	}
	run(late, "COMMIT")
	live.Await(t, "it finds the job", func() bool { return len(heard) > 0 })
	live.Equal(t, "queue", <-heard, "q7")
}

func TestAProcessListensOnlyWhileItWatches(t *testing.T) {
	_, at, conn := fresh(t)
	watching := store.Of(open(t, at.url()))
	hasUnlistened := func() bool {
		return scalar[bool](conn, "SELECT count(*) = 1 FROM pg_stat_activity WHERE usename = user AND query = 'UNLISTEN *'")
	}
	heard := make(chan string, 1000)
	for range 2 {
		stop := watching.Watch(store.Work, []string{"q"}, func(queue string) { heard <- queue })
		live.Await(t, "it has found what it missed", func() bool { return len(heard) > 0 })
		stop()
		for len(heard) > 0 {
			<-heard
		}
		run(conn, "SELECT enqueue('q')")
		live.Await(t, "it has stopped listening", hasUnlistened)
	}
}
