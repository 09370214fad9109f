// Command bench runs weir and its peers through the same workloads, and prints
// a Markdown table of what it measured. Run it alone on the machine:
//
//	go run .
//	go run . -store postgres -run drain,bulk -rounds 1 -scale 0.1
//
// A [workload] is a few [row]s of the table, and a row compares the figures of [trial]s.
// A trial is one [measure] of one [system], repeated in each round on a fresh [testbed].
// A [lineup] is the systems that run on one kind of store.
//
// To add a peer, implement [queue] for it, and list it in a lineup.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == workerCommand {
		exit(serve(os.Stdin, os.Stdout))
	}
	o := parseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	exit(profiled(o.cpuProfile, func() error { return run(ctx, o, os.Stdout, os.Stderr) }))
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

type options struct {
	lineups    []lineup // with only the workloads to run
	docs       string
	rounds     int
	scale      float64
	peers      bool
	dir        string
	cpuProfile string
}

func parseFlags() (o options) {
	store := flag.String("store", "sqlite", "sqlite, postgres, redis or all")
	names := flag.String("run", "default", "the `workloads` to run, separated by commas; or all; "+
		"or peers, for those that compare; or default, which leaves out the long ones")
	flag.IntVar(&o.rounds, "rounds", 3, "how many times to measure each figure")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the size of every workload by this")
	flag.BoolVar(&o.peers, "peers", true, "measure the peers as well as weir")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "the `directory` to make stores in; it should be on a real disk")
	flag.StringVar(&o.docs, "docs", "",
		"write the rows into performance.md in this `directory` and, with every store, draw its chart")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "",
		"write a CPU profile of this process, but not of worker processes, to `file`")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: go run . [flags]\n\nFlags:")
		flag.PrintDefaults()
		for _, l := range lineups {
			fmt.Fprintf(os.Stderr, "\nWorkloads on %s:\n", l.name)
			for _, w := range l.workloads {
				fmt.Fprintf(os.Stderr, "  %-9s %s\n", w.name, w.about)
			}
		}
	}
	flag.Parse()
	var err error
	o.lineups, err = selectLineups(*store, *names)
	if flag.NArg() > 0 || o.rounds < 1 || !(o.scale > 0 && o.scale <= 1000) {
		err = errors.New("it takes no arguments, -rounds of 1 or more, and a -scale above 0 and up to 1000")
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "bench: %v; see -h\n", err)
		os.Exit(2)
	}
	return o
}

func run(ctx context.Context, o options, out, log io.Writer) error {
	var results []result
	for _, l := range o.lineups {
		r, err := runLineup(ctx, l, o, out, log)
		if err != nil {
			return err
		}
		if r.chartable() != nil {
			results = append(results, r)
		}
	}
	if o.docs == "" || len(results) < len(lineups) {
		return nil
	}
	var chart bytes.Buffer
	writeChart(&chart, results)
	return os.WriteFile(filepath.Join(o.docs, "performance.svg"), chart.Bytes(), 0o644)
}

// runLineup prints the table even after an error, with the figures that it has.
func runLineup(ctx context.Context, l lineup, o options, out, log io.Writer) (result, error) {
	if !o.peers {
		l.peers = nil
		l.untuned = nil
		l.stepPeer = nil
	}
	about, err := l.prepare(o)
	if err != nil {
		return result{}, err
	}
	rows := l.rows(l.workloads...)
	stolen := watchSteal()
	err = runTrials(ctx, trialsOf(rows), o, log)
	var report strings.Builder
	writeReport(io.MultiWriter(out, &report), l, about, stolen(), rows, o)
	if err == nil && o.docs != "" {
		err = publish(filepath.Join(o.docs, "performance.md"), l.name, report.String())
	}
	return result{store: l.title, rows: rows}, err
}

// profiled calls f, and writes a CPU profile of it to path unless path is "".
func profiled(path string, f func() error) error {
	if path == "" {
		return f()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	err = pprof.StartCPUProfile(file)
	if err == nil {
		err = f()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
