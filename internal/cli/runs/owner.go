package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	recordPrefix = store.InternalPrefix + "run:"

	// An owner writes the run's record at every renewInterval. After a silence of ownerLease it counts as dead.
	renewInterval = time.Second
	ownerLease    = 15 * time.Second
	watchInterval = 100 * time.Millisecond

	// A run that has lasted this long, or has this many jobs, is worth protecting from the default retention.
	retainAfter = time.Minute
	retainFrom  = 50_000
)

var (
	// ErrTakenOver means that another process has become the run's owner.
	ErrTakenOver = errors.New("another process has taken over the run, since this one seemed to be dead")
	// ErrInProgress means that a live process owns the run.
	ErrInProgress = errors.New("it is in progress")
	// ErrOtherCommand means that the run's jobs are meant for another command.
	ErrOtherCommand = errors.New("it was started with another command")
)

// state is the value of a run's record.
type state struct {
	Kind      string `json:"kind"`
	Resumable bool   `json:"resumable"` // the queue holds this run's jobs, and not what is left of a finished one
	HasRate   bool   `json:"has_rate"`  // an owner has set the queue's rate

	// These describe the latest owner.
	Owner  int64     `json:"owner"` // a random number, or 0 once it has released the run
	Worker string    `json:"worker"`
	Host   string    `json:"host"`
	PID    int       `json:"pid"`
	SeenAt time.Time `json:"seen_at"` // by the store's clock
}

// A snapshot is a run's record as it was read. If there is none, its version is 0.
type snapshot struct {
	state
	record store.Record
	now    time.Time
}

func readSnapshot(ctx context.Context, s store.Store, name string) (snapshot, error) {
	record, now, err := store.ReadInternalAndTime(ctx, s, strings.TrimPrefix(recordPrefix, store.InternalPrefix)+name)
	if errors.Is(err, store.ErrDenied) {
		err = fmt.Errorf("%w\nweir run needs a token with the role admin, for all queues", err)
	}
	return snapshot{state: stateOf(record), record: record, now: now}, err
}

func stateOf(record store.Record) (s state) {
	_ = json.Unmarshal(record.Value, &s) // A record that is missing or damaged has nothing to resume.
	return s
}

// write stores the snapshot's state, unless the record has changed since it was read.
func (s snapshot) write(ctx context.Context, to store.Store) error {
	s.SeenAt = s.now
	s.record.Value, _ = json.Marshal(s.state) // Text, numbers and a store's time always encode.
	_, err := to.Swap(ctx, []store.Swap{s.record.Next()}, nil)
	return err
}

// isOwnerGone reports whether the run has no owner, or one that is known to be dead.
func (s snapshot) isOwnerGone() bool {
	if s.Owner == 0 || s.now.Sub(s.SeenAt).Abs() > ownerLease {
		return true
	}
	host, _ := os.Hostname()
	return s.Host == host && !isAlive(s.PID)
}

func isAlive(pid int) bool {
	// A process that was killed along with its parent takes signals until it is reaped, which may be never.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // Only Linux has it.
	if strings.Contains(string(status), "\nState:\tZ") {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// acquire becomes the owner of a run, and sets r.Name to its name. It returns the state in which it found the run.
func (r *Run) acquire(ctx context.Context) (state, error) {
	base := r.Name
	existing, err := r.survey(ctx)
	switch {
	case err != nil:
		return state{}, err
	case !r.OrNext:
		return r.take(ctx)
	}
	// The same command may be running on other input. A run that waits to be resumed comes before a new one.
	isBusy := map[string]bool{}
	for number := 1; ; {
		switch {
		case len(existing) > 0:
			r.Name, existing = existing[0], existing[1:]
		case !isBusy[base]:
			r.Name = base
		default:
			number++
			r.Name = fmt.Sprintf("%s-%d", base, number)
		}
		if isBusy[r.Name] {
			continue
		}
		previous, err := r.take(ctx)
		if !errors.Is(err, ErrInProgress) {
			return previous, err
		}
		isBusy[r.Name] = true
	}
}

// survey returns the runs whose names begin with r's. On its way it removes the runs that are too old to resume.
func (r *Run) survey(ctx context.Context) (names []string, _ error) {
	own, err := readSnapshot(ctx, r.Store, r.Name)
	if err != nil {
		return nil, err
	}
	for record, err := range store.RecordsWithPrefix(ctx, r.Store, recordPrefix) {
		if err != nil {
			return nil, err
		}
		name := strings.TrimPrefix(record.Name, recordPrefix)
		found := snapshot{state: stateOf(record), record: record, now: own.now}
		if found.now.Sub(found.SeenAt) > keepFor {
			old := &Run{Config: Config{Store: r.Store, Client: r.Client, Name: name}, owner: r.owner}
			if old.claim(ctx, found) == nil {
				_ = old.Remove(ctx) // If this fails, a later run tries again.
			}
		} else if strings.HasPrefix(name, r.Name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// take becomes the owner of the run of r's name. If that has an owner, it waits until the owner has either shown
// that it is alive, or been silent for too long.
func (r *Run) take(ctx context.Context) (state, error) {
	var firstVersion int64
	for waited := time.Duration(0); ; waited += watchInterval {
		found, err := readSnapshot(ctx, r.Store, r.Name)
		if err != nil {
			return state{}, err
		}
		switch {
		case found.isOwnerGone():
			if err := r.checkTakeable(ctx, found); err != nil {
				return state{}, err
			}
			if err := r.claim(ctx, found); !errors.Is(err, store.ErrConflict) {
				return found.state, err
			}
		case firstVersion == 0:
			firstVersion = found.record.Version
		case found.record.Version != firstVersion:
			return state{}, fmt.Errorf("%w, in process %d on %s", ErrInProgress, found.PID, found.Host)
		case waited == 2*renewInterval:
			r.Say("waiting up to %v to see whether process %d on %s still has run %s",
				ownerLease, found.PID, found.Host, r.Name)
		}
		if !sleep(ctx, watchInterval) {
			return state{}, context.Cause(ctx)
		}
	}
}

// checkTakeable refuses a queue that an application uses, and a run with successes of another command.
func (r *Run) checkTakeable(ctx context.Context, found snapshot) error {
	filter := store.Filter{Queues: []string{r.Name}, Limit: 1, Brief: true}
	isNew := found.record.Version == 0
	if !isNew {
		if r.Fresh || !found.Resumable || found.Kind == r.Kind {
			return nil
		}
		filter.States = []store.State{store.Succeeded}
	}
	for jobs, err := range store.Pages(ctx, r.Store, filter) {
		switch {
		case err != nil:
			return err
		case !isNew:
			return ErrOtherCommand
		case !belongsToRun(&jobs[0]):
			return fmt.Errorf("the queue of that name has jobs of the kind %q; choose another name", jobs[0].Kind)
		}
	}
	return nil
}

// claim writes this process into a run's record.
func (r *Run) claim(ctx context.Context, found snapshot) error {
	found.Resumable = found.Resumable && !r.Fresh && found.Kind == r.Kind
	found.Owner = r.owner
	found.Worker = r.Worker
	found.Host, _ = os.Hostname() // Without it, a dead owner only takes longer to detect.
	found.PID = os.Getpid()
	return found.write(ctx, r.Store)
}

// readOwn reads the run's record, which must still be this process's.
func (r *Run) readOwn(ctx context.Context) (snapshot, error) {
	found, err := readSnapshot(ctx, r.Store, r.Name)
	if err == nil && found.Owner != r.owner {
		err = ErrTakenOver
	}
	return found, err
}

func (r *Run) checkOwner(ctx context.Context) error {
	_, err := r.readOwn(ctx)
	return err
}

// update changes the run's record, and so also shows that its owner is alive.
func (r *Run) update(ctx context.Context, change func(*state)) error {
	for {
		found, err := r.readOwn(ctx)
		if err != nil {
			return err
		}
		change(&found.state)
		if err := found.write(ctx, r.Store); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func (r *Run) disown(ctx context.Context) error {
	return r.update(ctx, func(s *state) { s.Owner = 0 })
}

func (r *Run) deleteRecord(ctx context.Context) error {
	found, err := r.readOwn(ctx)
	if err != nil {
		return err
	}
	found.record.Value = nil
	_, err = r.Store.Swap(ctx, []store.Swap{found.record.Next()}, nil)
	return err
}

// KeepOwning shows other processes that this one is alive, until stop is called.
// If another takes the run all the same, it calls lost with [ErrTakenOver].
func (r *Run) KeepOwning(ctx context.Context, lost func(error)) (stop func()) {
	renewing, cancel := context.WithCancel(ctx)
	began := time.Now()
	var wg sync.WaitGroup
	wg.Go(func() {
		// Other errors are the worker's to report, and the next round tries again.
		for sleep(renewing, renewInterval) {
			round, endRound := context.WithTimeout(ctx, ownerLease/3)
			err := r.update(round, func(*state) {})
			if err == nil && (time.Since(began) > retainAfter || r.added.Load() > retainFrom) {
				_ = r.retain(round)
			}
			endRound()
			if errors.Is(err, ErrTakenOver) {
				lost(err)
				return
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}

// IsOpen reports whether a run takes workers now: it has begun, and its owner has neither stopped nor finished it.
// It returns [ErrOtherCommand] if the run's jobs are not of the given kind.
func IsOpen(ctx context.Context, s store.Store, name, kind string) (bool, error) {
	var found snapshot
	err := persist(ctx, func() (err error) {
		found, err = readSnapshot(ctx, s, name)
		return err
	})
	switch {
	case err != nil || found.Owner == 0 || !found.Resumable:
		return false, err
	case found.Kind != kind:
		return false, ErrOtherCommand
	}
	return true, nil
}
