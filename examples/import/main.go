// Command import imports a CSV file of people, one job for each row. It shows its progress, and ends
// with a report of the rows that have failed. If it is stopped, run it again and it goes on.
//
//	go run ./examples/import examples/import/people.csv
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"net/mail"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/store/sqlite"
)

var (
	importRow = weir.Define[person]("import-row")
	report    = weir.Define[struct{}]("import-report")
)

// save pretends to store a person. Any error that is not permanent would be retried.
func save(ctx context.Context, job *weir.Job[person]) error {
	if _, err := mail.ParseAddress(job.Args.Email); err != nil {
		return weir.Permanent(fmt.Errorf("line %d: %q is not an email address", job.Args.Line, job.Args.Email))
	}
	time.Sleep(500 * time.Millisecond)
	return nil
}

// printReport is the group's final job, which is added once every row has ended.
func printReport(ctx context.Context, job *weir.Job[struct{}]) error {
	log.Printf("Imported %d of %d rows.", job.FinalOf.Succeeded, job.FinalOf.Total)
	for row, err := range job.Members(ctx) {
		if err != nil {
			return err
		}
		log.Printf("%s: %s", row.State, row.Error)
	}
	return nil
}

// add makes a group of the rows. It is safe to repeat, since it adds neither a row nor the report twice.
func add(ctx context.Context, q *weir.Client, group string, people []person) error {
	var rows []weir.Spec
	for _, p := range people {
		rows = append(rows, importRow.Spec(p, weir.Group(group), weir.Unique(group+":"+strconv.Itoa(p.Line))))
	}
	for batch := range slices.Chunk(rows, 10_000) {
		_, err := q.Enqueue(ctx, batch...)
		if errors.Is(err, weir.ErrGroupClosed) {
			log.Print("These rows have been added before.")
			return nil
		}
		if err != nil {
			return err
		}
	}
	return q.CloseGroup(ctx, group, report.Spec(struct{}{}))
}

// showProgress prints a line every second, until ctx ends.
func showProgress(ctx context.Context, q *weir.Client, group string) {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		if g, err := q.Group(ctx, group); err == nil && !g.Done {
			log.Printf("%d of %d rows are done.", g.Total-g.Unfinished, g.Total)
		}
	}
}

func run(ctx context.Context, db weir.Store, file []byte) error {
	people, err := readPeople(file)
	if err != nil {
		return err
	}
	q := weir.New(db, nil)
	group := fmt.Sprintf("import-%x", sha256.Sum256(file))
	if err := add(ctx, q, group, people); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go showProgress(ctx, q, group)
	w := weir.Worker{Client: q, Handlers: []weir.Handler{importRow.Handle(save), report.Handle(printReport)}}
	return w.Drain(ctx)
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: import FILE.csv")
	}
	file, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	db, err := sqlite.Open(ctx, "weir.db")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(ctx, db, file), db.Close()); err != nil {
		log.Fatal(err)
	}
}
