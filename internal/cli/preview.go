package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"sync/atomic"
)

// "add --dry-run" shows this many jobs, and this many characters of each one's payload.
const (
	previewJobs         = 10
	previewPayloadWidth = 1000
)

// A preview counts what a [loader] would add to an empty store.
type preview struct {
	first   []record
	jobs    atomic.Int64
	repeats int // how many records have the unique name of an earlier record
	rejects rejects

	// These hold digests, so that long names take no more memory than short ones.
	keys, names map[digest]struct{}
}

type digest [16]byte

// addTo adds a text to a set, and reports whether it is new.
func addTo(set map[digest]struct{}, text string) bool {
	sum := sha256.Sum256([]byte(text))
	before := len(set)
	set[digest(sum[:])] = struct{}{}
	return len(set) > before
}

// preview implements "add --dry-run". It opens no store.
func (a *app) preview(ctx context.Context, src *source, in *countingReader) error {
	p := &preview{rejects: rejects{console: a.console}, keys: map[digest]struct{}{}, names: map[digest]struct{}{}}
	stopBar := a.showReading(in, func() string { return plural(int(p.jobs.Load()), "job") })
	stopped := src.each(ctx, a.console, func(batch []record) error {
		for _, r := range batch {
			p.add(r)
		}
		return nil
	})
	stopBar()

	p.print(a.stdout, src.kind.Spec(nil).Queue())
	p.rejects.report()
	if src.named {
		a.console.say("note: the store was not opened, so names that it already has are not counted as duplicates")
	}
	switch {
	case stopped != nil:
		return fmt.Errorf("%w\nthe counts leave out the rest of the input", stopped)
	case p.rejects.count > 0:
		return errReported
	}
	return nil
}

func (p *preview) add(r record) {
	switch {
	case r.err != nil:
		p.rejects.add(r.line, r.err)
	case r.unique != "" && !addTo(p.names, r.spec.Key()+"\x00"+r.unique):
		p.repeats++
	default:
		p.jobs.Add(1)
		addTo(p.keys, r.spec.Key())
		if len(p.first) < previewJobs {
			p.first = append(p.first, r)
		}
	}
}

// oneLine returns a payload on one line, and without its middle if it is long.
func oneLine(payload []byte) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, payload) // it has been checked
	return abridge(compact.String(), previewPayloadWidth)
}

func (p *preview) print(out *output, queue string) {
	for _, r := range p.first {
		text := "line " + strconv.Itoa(r.line)
		if r.spec.Key() != "" {
			text += fmt.Sprintf(", key %q", r.spec.Key())
		}
		if r.spec.Sequence() != "" {
			text += fmt.Sprintf(", sequence %q", r.spec.Sequence())
		}
		if r.unique != "" {
			text += fmt.Sprintf(", unique %q", r.unique)
		}
		fmt.Fprintln(out, escape(text+": "+oneLine(r.spec.Payload())))
	}
	jobs := int(p.jobs.Load())
	if jobs > len(p.first) {
		fmt.Fprintf(out, "and %d more\n", jobs-len(p.first))
	}

	summary := fmt.Sprintf("would add %s to queue %q", plural(jobs, "job"), queue)
	if len(p.keys) > 1 {
		summary += ", for " + plural(len(p.keys), "key")
	}
	if p.repeats > 0 {
		summary += ", and leave out " + plural(p.repeats, "duplicate")
	}
	fmt.Fprintln(out, summary)
}
