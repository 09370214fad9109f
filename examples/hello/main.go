// Hello adds one job to a SQLite file, and runs it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir"
	"github.com/weir/weir/store/sqlite"
)

var greet = weir.Define[string]("greet")

func run(ctx context.Context) error {
	db, err := sqlite.Open(ctx, "jobs.db")
	if err != nil {
		return err
	}
	defer db.Close()
	q := weir.New(db, nil)

	if _, err := greet.Enqueue(ctx, q, "world", weir.Key("acme")); err != nil {
		return err
	}

	w := weir.Worker{Client: q, Concurrency: 20, Handlers: []weir.Handler{
		greet.Handle(func(ctx context.Context, job *weir.Job[string]) error {
			fmt.Println("hello,", job.Args)
			return nil
		}),
	}}
	return w.Drain(ctx) // or w.Run(ctx), until ctx ends
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
