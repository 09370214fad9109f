package bench

import (
	"fmt"
	"io"
	"time"
)

// A Comparison has a scene's figures with weir at its default settings, and with a first-in, first-out queue.
type Comparison struct {
	Scene       string  `json:"scene"`
	Story       string  `json:"story"`
	Workers     int     `json:"workers"`
	Concurrency int     `json:"concurrency"`
	Seconds     float64 `json:"seconds"`
	Weir        Figures `json:"weir"`
	FIFO        Figures `json:"fifo"`
}

// NewComparison returns a comparison that has no figures yet.
func NewComparison(scene Scene, st Stage) *Comparison {
	return &Comparison{
		Scene:       scene.Name,
		Story:       scene.Story,
		Workers:     st.Workers,
		Concurrency: st.Concurrency,
		Seconds:     st.Duration.Seconds(),
	}
}

// Print writes the comparison for people, in three lines.
func (c *Comparison) Print(out io.Writer) {
	fmt.Fprintf(out, "%s: %s\n  weir  %s\n  FIFO  %s\n", c.Scene, c.Story, c.Weir.text(), c.FIFO.text())
}

func (f Figures) text() string {
	busy := fmt.Sprintf("%.1f%% of the slots were busy", 100*f.Busy)
	switch {
	case f.Share != nil:
		return fmt.Sprintf("B got %.1f%% of the slot time used; %s", 100**f.Share, busy)
	case f.Waits != nil:
		return f.Waits.text() + "; " + busy
	default:
		return busy
	}
}

func (w *Waits) text() string {
	switch {
	case w.Started == 0:
		return fmt.Sprintf("none of B's %d jobs started", w.Sent)
	case w.P90Seconds == nil:
		return fmt.Sprintf("only %d of B's %d jobs started", w.Started, w.Sent)
	default:
		milliseconds := *w.P90Seconds / time.Millisecond.Seconds()
		return fmt.Sprintf("%d of B's %d jobs started, within %.1f ms at p90", w.Started, w.Sent, milliseconds)
	}
}
