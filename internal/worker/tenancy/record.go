package tenancy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

const recordName = "keys"

// RecordName is the name of the record in which a store remembers the keys that it serves.
const RecordName = store.InternalPrefix + recordName

const (
	// A store serves a key until no worker has met the key for rememberFor.
	rememberFor = 7 * 24 * time.Hour
	// A sighting is written again once it is older than refreshAfter.
	refreshAfter = time.Hour
)

// sighting says when a worker last met a key. The record has the latest two, newest first, since that is
// enough to tell one key from several. It has hashes, because any worker may read it.
type sighting struct {
	Hash string    `json:"hash"`
	At   time.Time `json:"at"`
}

// addSightings records that the keys have just been met, and reports whether the store serves several.
func addSightings(ctx context.Context, s store.Store, keys []string) (several bool, err error) {
	for {
		record, now, err := store.ReadInternalAndTime(ctx, s, recordName)
		if err != nil {
			return false, err
		}
		var sightings []sighting
		_ = json.Unmarshal(record.Value, &sightings) // A record that is missing or damaged has none.
		sightings, changed := withKeys(sightings, keys, now)
		if !changed {
			return len(sightings) > 1, nil
		}

		record.NextAt = now.Add(rememberFor).Truncate(time.Microsecond)
		record.Value, _ = json.Marshal(sightings) // Text and a store's times always encode.
		_, err = s.Swap(ctx, []store.Swap{record.Next()}, nil)
		if !errors.Is(err, store.ErrConflict) {
			return len(sightings) > 1, err
		}
	}
}

// withKeys returns the sightings that hold once the keys have been met, and reports whether they are worth writing.
func withKeys(sightings []sighting, keys []string, now time.Time) (_ []sighting, changed bool) {
	sightings = slices.DeleteFunc(sightings, func(s sighting) bool { return now.Sub(s.At) > rememberFor })
	isRecent := func(s sighting) bool { return now.Sub(s.At) <= refreshAfter }
	for _, key := range keys {
		hash := store.HashOfKey(key)
		isOfKey := func(s sighting) bool { return s.Hash == hash }
		at := slices.IndexFunc(sightings, isOfKey)
		isKnown := at >= 0 && isRecent(sightings[at])
		isSuperfluous := len(sightings) > 1 && isRecent(sightings[1])
		if isKnown || isSuperfluous {
			continue
		}
		sightings = slices.Insert(slices.DeleteFunc(sightings, isOfKey), 0, sighting{Hash: hash, At: now})
		sightings = sightings[:min(len(sightings), 2)]
		changed = true
	}
	return sightings, changed
}
