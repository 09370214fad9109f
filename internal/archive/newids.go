package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

// An import that has links must know the new ids of its jobs, also after a kill. So its markers list their latest
// batch, and the store adds the ids that it gave: see [store.IDsFollow]. Before a marker is overwritten, that list
// is copied to a record of its own, unless it has no news.

// listLife is how long those records outlast the import, for the sake of another run that is still going.
const listLife = 24 * time.Hour

// batchList says what has become of the jobs of one batch.
type batchList struct {
	Sent      []int64 `json:"sent,omitempty"`      // their ids in the file
	Cancelled []int64 `json:"cancelled,omitempty"` // those that were added as cancelled
	NewIDs    []int64 `json:"new_ids,omitempty"`
}

// listOf returns the list for a batch, given its jobs as the file has them and as they are sent.
func listOf(given, sent []store.ArchivedJob) (b batchList) {
	for i := range sent {
		b.Sent = append(b.Sent, sent[i].ID)
		if sent[i].State != given[i].State {
			b.Cancelled = append(b.Cancelled, sent[i].ID)
		}
	}
	return b
}

func (b *batchList) hasNews() bool { return len(b.Cancelled) > 0 || !slices.Equal(b.Sent, b.NewIDs) }

// readNewIDs reads the ids that a store has appended to a marker.
func (b *batchList) readNewIDs(text string) error {
	for field := range strings.FieldsSeq(text) {
		id, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return fmt.Errorf("the import's marker is damaged: %w", err)
		}
		b.NewIDs = append(b.NewIDs, id)
	}
	if len(b.NewIDs) != len(b.Sent) {
		return errors.New("the store has not said which ids it gave to the jobs; upgrade its server")
	}
	return nil
}

// newIDs is what has become of the jobs that any run of an import has added, as far as its markers have been read.
type newIDs struct {
	changed   idMap
	cancelled map[jobID]bool
	lastList  map[string]string // the name of the last list that has been read, by the name of its marker
}

func (n *newIDs) include(b *batchList) {
	for i, id := range b.Sent[:min(len(b.Sent), len(b.NewIDs))] {
		if b.NewIDs[i] != id {
			n.changed[jobID(id)] = b.NewIDs[i]
		}
	}
	for _, id := range b.Cancelled {
		n.cancelled[jobID(id)] = true
	}
}

func (c *markerCache) listsPrefix() string {
	return store.InternalPrefix + "import " + c.importID + " ids "
}

// readLists catches up with a marker that has just been read.
func (c *markerCache) readLists(ctx context.Context, name string, m *marker) error {
	c.ids.include(&m.batchList)
	filter := store.RecordFilter{Prefix: c.listsPrefix() + name + " ", Limit: store.MaxPage}
	for {
		filter.After = c.ids.lastList[name]
		page, err := c.store.Records(ctx, filter)
		if err != nil || len(page.Records) == 0 {
			return err
		}
		for _, record := range page.Records {
			var b batchList
			if err := json.Unmarshal(record.Value, &b); err != nil {
				return err
			}
			c.ids.include(&b)
			c.ids.lastList[name] = record.Name
		}
	}
}

// saveList copies a marker's list, so that the marker can be overwritten.
func (c *markerCache) saveList(ctx context.Context, name string, m *marker) error {
	if !m.hasNews() {
		return nil
	}
	record := store.Record{Name: fmt.Sprintf("%s%s %019d", c.listsPrefix(), name, m.LastID)}
	record.Value, _ = json.Marshal(m.batchList) // Encoding numbers cannot fail.
	_, err := c.store.Swap(ctx, []store.Swap{record.Next()}, nil)
	if errors.Is(err, store.ErrConflict) {
		return nil // Another run has copied it.
	}
	return err
}

// expireLists has workers delete the copies.
func (c *markerCache) expireLists(ctx context.Context) error {
	filter := store.RecordFilter{Prefix: c.listsPrefix(), Limit: batchJobs}
	for {
		page, err := c.store.Records(ctx, filter)
		if err != nil || len(page.Records) == 0 {
			return err
		}
		var swaps []store.Swap
		for _, record := range page.Records {
			record.NextAt = page.Now.Add(listLife)
			swaps = append(swaps, record.Next())
			filter.After = record.Name
		}
		if _, err := c.store.Swap(ctx, swaps, nil); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// A link can name a job that is gone, and in this store another job may have its id, now or later. It is then given
// an id that no store will reach. That id ends with the old one's digits, and its middle tells imports apart.
const (
	firstUnreachedID = 9_000_000_000_000_000
	unreachedSpan    = 1_000_000_000
	unreachedSpans   = (store.MaxExact - firstUnreachedID) / unreachedSpan
)

func (im *importer) unreachedID(id jobID) int64 {
	if id >= firstUnreachedID && id <= store.MaxExact {
		return int64(id)
	}
	span := int64(crc32.ChecksumIEEE([]byte(im.id))) % unreachedSpans
	return firstUnreachedID + span*unreachedSpan + int64(id)%unreachedSpan
}

// idsOf returns the ids in the store for some ids in the file. It first restores those jobs if they are in a batch.
func (im *importer) idsOf(ctx context.Context, named []jobID) (idMap, error) {
	ids := idMap{}
	var gone []int64
	for _, id := range named {
		isRestored, err := im.await(ctx, id)
		switch {
		case err != nil:
			return nil, err
		case isRestored:
			ids[id] = im.markers.ids.changed.of(id)
		case im.flows.inStore[id]:
			ids[id] = int64(id)
		case ids[id] == 0:
			ids[id] = im.unreachedID(id)
			gone = append(gone, int64(id))
		}
	}
	return ids, im.keepGoneIDs(ctx, gone, ids)
}

// await makes sure that a job has been restored, and reports false if it cannot be yet, or will never be.
func (im *importer) await(ctx context.Context, id jobID) (isRestored bool, err error) {
	j := im.importedJob(id)
	if j == nil {
		return false, nil
	}
	name, place := im.placeOf(id, im.flows.queues[j.queue])
	m, err := im.markers.get(ctx, name)
	if err != nil || place <= m.LastID {
		return true, err
	}
	if err := im.flush(ctx, name); err != nil {
		return false, err
	}
	m, err = im.markers.get(ctx, name)
	return err == nil && place <= m.LastID, err
}

// keepGoneIDs lets jobs that are gone keep their ids where that is safe: all jobs have kept theirs so far,
// the store is past these ids, and it has no job with them.
func (im *importer) keepGoneIDs(ctx context.Context, gone []int64, ids idMap) error {
	if len(gone) == 0 || len(im.markers.ids.changed) > 0 {
		return nil
	}
	m, err := im.markers.get(ctx, partitionMarker(0))
	if err != nil || len(im.markers.ids.changed) > 0 {
		return err
	}
	gone = slices.DeleteFunc(gone, func(id int64) bool { return id > m.LastID || im.importedJob(jobID(id)) != nil })
	for page := range slices.Chunk(gone, store.MaxPage) {
		taken, err := im.store.Existing(ctx, store.Tx{}, page)
		if err != nil {
			return err
		}
		for _, id := range page {
			if !slices.Contains(taken, id) {
				ids[jobID(id)] = id
			}
		}
	}
	return nil
}
