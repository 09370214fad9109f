// Package headroom paces the garbage collector for a server's process.
//
// By default a heap may double. That is too little for one of a few megabytes, which is then
// collected all the time, and too much for one that is mostly the buffers of idle connections.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A heap may grow by this many bytes between collections or, if that is more, by this percentage.
const (
	leastBytes   = 16 << 20
	leastPercent = 20
)

// Keep paces the collector from now on, unless GOGC is set.
func Keep() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

// adjust runs again after the next collection.
func adjust(struct{}) {
	const smallestHeap = 4 << 20 // that the runtime applies its percentage to
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(leastPercent, int(100*leastBytes/max(smallestHeap, live[0].Value.Uint64()))))
	runtime.AddCleanup(new(*int), adjust, struct{}{})
}
