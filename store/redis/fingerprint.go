package redis

import (
	"context"
	"hash/fnv"
	"slices"

	"github.com/weir/weir/internal/store"
)

// A fingerprint is a short hash of a job's key or unique name. The fingerprints of consecutive jobs are stored
// together, so an enqueue writes them with one command however many keys it has. A listing searches the fingerprints,
// and reads only the jobs whose fingerprints match. lua/lib/fingerprint.lua has the Redis keys. How a fingerprint is
// computed is part of the stored format.
const fingerprintSize = 2

// fingerprintFor returns the fingerprint of a text that is not empty. None of its bytes is zero.
func fingerprintFor(text string) [fingerprintSize]byte {
	const values = 255 // of one byte
	h := fnv.New32a()
	_, _ = h.Write([]byte(text)) // Writing to a hash cannot fail.
	sum := h.Sum32()
	return [fingerprintSize]byte{byte(1 + sum%values), byte(1 + sum/values%values)}
}

// appendFingerprint appends the fingerprint of the job at an index. The empty text has no fingerprint, and leaves zeros
// before the next one.
func appendFingerprint(fingerprints []byte, index int, text string) []byte {
	if text == "" {
		return fingerprints
	}
	fingerprint := fingerprintFor(text)
	fingerprints = append(fingerprints, make([]byte, index*fingerprintSize-len(fingerprints))...)
	return append(fingerprints, fingerprint[:]...)
}

// searchFingerprints returns the column of fingerprints in which to look for a filter's jobs, and the distinct
// fingerprints to look for. It returns no fingerprints if they cannot narrow the search.
func searchFingerprints(f *store.Filter) (column string, fingerprints []string) {
	if f.Name != "" {
		return "name_fingerprints", []string{string(appendFingerprint(nil, 0, f.Name))}
	}
	if slices.Contains(f.Keys, "") {
		return "", nil
	}
	for _, key := range f.Keys {
		fingerprints = append(fingerprints, string(appendFingerprint(nil, 0, key)))
	}
	slices.Sort(fingerprints)
	return "key_fingerprints", slices.Compact(fingerprints)
}

// fingerprintOlderJobs fingerprints some of the jobs that programs of format 1 have added. Later sweeps get to the
// rest.
func (p *partition) fingerprintOlderJobs(ctx context.Context) error {
	var first, last int64
	var keyFingerprints, nameFingerprints []byte
	for round := 0; ; round++ {
		r, err := p.run(ctx, p.call("add_fingerprints", first, last, keyFingerprints, nameFingerprints))
		if err != nil || len(r) == 0 || round == sweepRounds {
			return err
		}
		first = r.int64()
		last = r.int64()
		keyFingerprints, nameFingerprints, err = p.computeFingerprints(ctx, first, last)
		if err != nil {
			return err
		}
	}
}

// computeFingerprints returns the fingerprints of a range of stored jobs.
func (p *partition) computeFingerprints(
	ctx context.Context, first, last int64,
) (keyFingerprints, nameFingerprints []byte, err error) {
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
		keyFingerprints = appendFingerprint(keyFingerprints, i, job.Key)
		nameFingerprints = appendFingerprint(nameFingerprints, i, job.Unique.Name)
	}
	return keyFingerprints, nameFingerprints, nil
}
