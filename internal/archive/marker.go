package archive

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/store"
)

// marker records in the store how far an import has come. Each partition has a marker, which is updated atomically
// with the jobs that are added there. One more marker is written when the whole import is done. So an import can be
// interrupted, repeated, or run twice at once.
type marker struct {
	Format    int   `json:"format"`
	LastID    int64 `json:"last_id,omitzero"` // the place of the last job imported: see [Plan.placeOf]
	batchList       // only in an import that has links

	record store.Record // the internal record that stores the marker
}

// doneMarker names the marker that is written once the whole import is done.
const doneMarker = "all"

// partitionMarker returns the name of a partition's marker.
func partitionMarker(partition int) string { return strconv.Itoa(partition) }

func (m *marker) exists() bool { return m.record.Version != 0 }

// swap returns the swap that stores the marker. A new marker goes into the partition of the given queue.
func (m *marker) swap(queue string) store.Swap {
	swap := m.record.Next()
	swap.Value, _ = json.Marshal(m) // Encoding numbers cannot fail.
	if len(m.Sent) > 0 {
		swap.Value = append(swap.Value, store.IDsFollow...)
	}
	if swap.Old == 0 {
		swap.Queue = queue
	}
	return swap
}

// markerCache reads the markers of one import, and remembers them.
type markerCache struct {
	store    store.Store
	importID string
	byName   map[string]*marker
	ids      *newIDs // nil unless the import has links
}

func newMarkerCache(s store.Store, importID string) *markerCache {
	return &markerCache{store: s, importID: importID, byName: map[string]*marker{}}
}

// get returns a marker, which is blank if the store does not have it.
func (c *markerCache) get(ctx context.Context, name string) (*marker, error) {
	if m := c.byName[name]; m != nil {
		return m, nil
	}
	record, err := store.ReadInternal(ctx, c.store, "import "+c.importID+" "+name)
	if err != nil {
		return nil, err
	}
	m := &marker{Format: format, record: record}
	if record.Value != nil {
		value, ids, _ := strings.Cut(string(record.Value), store.IDsFollow)
		if err := json.Unmarshal([]byte(value), m); err != nil {
			return nil, err
		}
		if err := m.readNewIDs(ids); err != nil {
			return nil, err
		}
	}
	if c.ids != nil && len(m.Sent) > 0 {
		if err := c.readLists(ctx, name, m); err != nil {
			return nil, err
		}
	}
	c.byName[name] = m
	return m, nil
}

// forget makes the next get read the marker from the store again.
func (c *markerCache) forget(name string) { delete(c.byName, name) }

// isDone reports whether some run has completed the import.
func (c *markerCache) isDone(ctx context.Context) (bool, error) {
	done, err := c.get(ctx, doneMarker)
	if err != nil {
		return false, err
	}
	return done.exists(), nil
}

// importID identifies the import of the given queues from a file, or of the whole file if there are none.
//
// A whole file is imported into a store only once, so its import has the file's id. Chosen queues can be restored
// each time that they are lost, so those imports are numbered, and the first one that is not done is used.
func importID(ctx context.Context, s store.Store, fileID string, queues []string) (string, error) {
	if len(queues) == 0 {
		return fileID, nil
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(queues)))
	sum := sha256.Sum256([]byte(strings.Join(distinct, "\n")))
	for number := 1; ; number++ {
		id := fmt.Sprintf("%s %x %d", fileID, sum[:8], number)
		done, err := newMarkerCache(s, id).isDone(ctx)
		if err != nil {
			return "", err
		}
		if !done {
			return id, nil
		}
	}
}
