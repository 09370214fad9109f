package weir

import (
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsCapWithJitter(t *testing.T) {
	for _, c := range []struct {
		first   time.Duration
		earlier int
		least   time.Duration
	}{
		{time.Second, 0, time.Second},
		{time.Second, 3, 8 * time.Second},
		{time.Second, maxCount, 6 * time.Hour},
		{maxDuration, 5, maxDuration},
		{0, 5, 0},
	} {
		seen := map[time.Duration]bool{}
		for range 50 {
			d := backoff(c.first, c.earlier)
			if seen[d] = true; d < c.least || d > c.least+c.least/4 {
				t.Fatalf("backoff(%v, %d) = %v", c.first, c.earlier, d)
			}
		}
		if c.least > 0 && len(seen) < 40 {
			t.Errorf("backoff(%v, %d) has only %d values in 50", c.first, c.earlier, len(seen))
		}
	}
}
