package quota

import (
	"testing"
	"time"
)

func TestAWorkerCanOnlyAddSnoozes(t *testing.T) {
	now := time.Unix(1000, 0).UTC()
	snoozes := func(seconds map[string]int) stamp {
		s := stamp{Format: format, Catalog: 7, Snoozes: map[string]time.Time{}}
		for name, n := range seconds {
			s.Snoozes[name] = now.Add(time.Duration(n) * time.Second)
		}
		return s
	}
	before := snoozes(map[string]int{"live": 10, "over": -1})
	otherCatalog := before
	otherCatalog.Catalog++
	for name, c := range map[string]struct {
		after   stamp
		allowed bool
	}{
		"begins":    {snoozes(map[string]int{"live": 10, "new": 5}), true},
		"lengthens": {snoozes(map[string]int{"live": 20}), true},
		"shortens":  {snoozes(map[string]int{"live": 5}), false},
		"ends":      {snoozes(nil), false},
		"does more": {otherCatalog, false},
	} {
		if got := OnlyAddsSnoozes(encode(before), encode(c.after), now); got != c.allowed {
			t.Errorf("a change that %s: got %v", name, got)
		}
	}
}
