package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

var shellWorkload = workload{
	name:  "shell",
	about: "weir run beside GNU parallel and xargs, on 10,000 short commands (long)",
	rows:  shellRows,
	long:  true,
}

// A shellTool runs a command for each line of its input.
type shellTool struct {
	name       string
	keepsOrder bool
	// command returns the start of its command line. It may keep files in dir.
	command func(ctx context.Context, dir, slots string) ([]string, error)
}

var (
	weirRun     = shellTool{name: "weir run -k", keepsOrder: true, command: weirRunCommand}
	gnuParallel = shellTool{name: "parallel -k", keepsOrder: true, command: parallelCommand}
	xargs       = shellTool{name: "xargs -P", command: func(_ context.Context, _, slots string) ([]string, error) {
		return []string{"xargs", "-P", slots, "-n", "1"}, nil
	}}
)

// weirRunCommand builds the command from the module above the working directory.
func weirRunCommand(ctx context.Context, dir, slots string) ([]string, error) {
	program, err := filepath.Abs(filepath.Join(dir, "weir"))
	if err != nil {
		return nil, err
	}
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", program, "./cmd/weir")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build weir: %w\n%s", err, out)
	}
	return []string{program, "run", "--store", filepath.Join(dir, "run.db"), "-c", slots, "-k", "--"}, nil
}

func parallelCommand(ctx context.Context, _, slots string) ([]string, error) {
	version, _ := exec.CommandContext(ctx, "parallel", "--version").Output()
	if !bytes.HasPrefix(version, []byte("GNU parallel")) {
		return nil, errors.New("GNU parallel is not on the PATH; install the package parallel")
	}
	return []string{"parallel", "--plain", "-j", slots, "-k"}, nil
}

func shellRows(l lineup) []row {
	var reference []byte
	of := func(tool shellTool) *trial {
		return l.ours(trial{
			name:    "Short commands, " + tool.name,
			measure: tool.measure(&reference),
			size:    10_000,
			slots:   runtime.NumCPU(),
		})
	}
	ours := of(weirRun)
	beside := func(rival shellTool, advantage float64) row {
		r := rateRow(ours, []*trial{of(rival)})
		r.title = "Short commands, beside " + rival.name
		r.versus = rival.name
		r.target = timesAtLeast(advantage)
		return r
	}
	return []row{beside(gnuParallel, 3), beside(xargs, 0.8)}
}

// measure times the tool from its start to its exit, as it runs /bin/echo for each of a list of names. The first
// output becomes the reference. Every other must have the same bytes, or the same lines if the tool keeps no order.
func (tool shellTool) measure(reference *[]byte) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		argv, err := tool.command(ctx, tb.store.address(), strconv.Itoa(tb.slots))
		if err != nil {
			return nil, err
		}
		var input, output bytes.Buffer
		for i := range tb.size {
			fmt.Fprintf(&input, "music/%d.wav\n", i)
		}
		cmd := exec.CommandContext(ctx, argv[0], append(argv[1:], "/bin/echo", "encode")...)
		cmd.Stdin = &input
		cmd.Stdout = &output
		cmd.Stderr = os.Stderr

		began := time.Now()
		if err := cmd.Run(); err != nil {
			return nil, err
		}
		took := time.Since(began)

		if *reference == nil {
			*reference = output.Bytes()
		}
		if err := tool.check(output.String(), string(*reference), tb.size); err != nil {
			return nil, err
		}
		return figures{rate: float64(tb.size) / took.Seconds()}, nil
	}
}

func (tool shellTool) check(output, reference string, size int) error {
	got, want := slices.Collect(strings.Lines(output)), slices.Collect(strings.Lines(reference))
	if !tool.keepsOrder {
		slices.Sort(got)
		slices.Sort(want)
	}
	switch {
	case len(got) != size:
		return fmt.Errorf("%s printed %s for %s", tool.name, counted(len(got), "line"), counted(size, "command"))
	case !slices.Equal(got, want):
		return fmt.Errorf("the output of %s is not that of %s", tool.name, weirRun.name)
	}
	return nil
}
