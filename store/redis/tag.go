package redis

import (
	"context"
	"hash/fnv"
	"slices"

	"github.com/weir/weir/internal/store"
)

// A tag is a short hash of a job's key or unique name. The tags of consecutive jobs are stored together, so an enqueue
// writes them with one command however many keys it has. A listing searches the tags, and reads only the jobs whose
// tags match. lua/lib/tag.lua has the Redis keys. How a tag is computed is part of the stored format.
const tagSize = 2

// tagFor returns the tag of a text that is not empty. None of its bytes is zero.
func tagFor(text string) [tagSize]byte {
	const values = 255 // of one byte
	h := fnv.New32a()
	_, _ = h.Write([]byte(text)) // Writing to a hash cannot fail.
	sum := h.Sum32()
	return [tagSize]byte{byte(1 + sum%values), byte(1 + sum/values%values)}
}

// appendTag appends the tag of the job at an index. The empty text has no tag, and leaves zeros before the next one.
func appendTag(tags []byte, index int, text string) []byte {
	if text == "" {
		return tags
	}
	tag := tagFor(text)
	tags = append(tags, make([]byte, index*tagSize-len(tags))...)
	return append(tags, tag[:]...)
}

// searchTags returns the column of tags in which to look for a filter's jobs, and the distinct tags to look for. It
// returns no tags if they cannot narrow the search.
func searchTags(f *store.Filter) (column string, tags []string) {
	if f.Name != "" {
		return "name_tags", []string{string(appendTag(nil, 0, f.Name))}
	}
	if slices.Contains(f.Keys, "") {
		return "", nil
	}
	for _, key := range f.Keys {
		tags = append(tags, string(appendTag(nil, 0, key)))
	}
	slices.Sort(tags)
	return "key_tags", slices.Compact(tags)
}

// tagOlderJobs tags some of the jobs that programs of format 1 have added. Later sweeps get to the rest.
func (p *partition) tagOlderJobs(ctx context.Context) error {
	var first, last int64
	var keyTags, nameTags []byte
	for round := 0; ; round++ {
		r, err := p.run(ctx, p.call("add_tags", first, last, keyTags, nameTags))
		if err != nil || len(r) == 0 || round == sweepRounds {
			return err
		}
		first = r.int64()
		last = r.int64()
		keyTags, nameTags, err = p.computeTags(ctx, first, last)
		if err != nil {
			return err
		}
	}
}

// computeTags returns the tags of a range of stored jobs.
func (p *partition) computeTags(ctx context.Context, first, last int64) (keyTags, nameTags []byte, err error) {
	var numbers []int64
	for number := first; number <= last; number++ {
		numbers = append(numbers, number)
	}
	bodies, err := p.readBodies(ctx, numbers)
	if err != nil {
		return nil, nil, err
	}
	for i, body := range bodies {
		var job store.Job
		readBody(&job, packed(body), "") // A missing job has no key and no name.
		keyTags = appendTag(keyTags, i, job.Key)
		nameTags = appendTag(nameTags, i, job.Unique.Name)
	}
	return keyTags, nameTags, nil
}
