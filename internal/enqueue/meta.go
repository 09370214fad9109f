package enqueue

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/exactjson"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// The entries of a job's metadata in which package flow keeps its links. Users do not see them.
const (
	GroupEntry = "weir:group"
	FlowEntry  = "weir:flow"
)

// hiddenPrefix begins the names of those entries, and of costs.
const hiddenPrefix = "weir:"

// SetMeta adds an entry to a job's metadata, which is stored as a JSON object of strings.
func SetMeta(job *store.Spec, name, value string) error {
	if err := CheckMeta(name, value); err != nil {
		return err
	}
	return editEntries(&job.Body, func(entries map[string]string) { entries[name] = value })
}

// CheckMeta refuses an entry that cannot be in a job's metadata.
func CheckMeta(name, value string) error {
	if !utf8.ValidString(value) {
		return valid.Errorf("metadata", "the value of %.40q is not valid UTF-8", name)
	}
	if isCost(name) {
		return valid.Errorf("metadata name", "names that begin with %q are reserved", store.CostPrefix)
	}
	if isHidden(name) {
		return valid.Errorf("metadata name", "%q is reserved", name)
	}
	return valid.Name("metadata name", name)
}

// SetCost says what a job costs under a shared limit. See [store.CostPrefix].
func SetCost(job *store.Spec, limit string, cost int64) error {
	err := cmp.Or(valid.Name("cost's limit", limit), valid.Range("cost", cost, 0, store.MaxCost))
	if err != nil {
		return err
	}
	return editEntries(&job.Body, func(entries map[string]string) {
		entries[store.CostPrefix+limit] = strconv.FormatInt(cost, 10)
	})
}

// SetReserved sets [GroupEntry] and [FlowEntry]. It leaves out one whose value is empty.
func SetReserved(job *store.Body, group, flow string) error {
	return editEntries(job, func(entries map[string]string) {
		for name, value := range map[string]string{GroupEntry: group, FlowEntry: flow} {
			entries[name] = value
			if value == "" {
				delete(entries, name)
			}
		}
	})
}

// HasReserved reports whether a job's metadata may have [GroupEntry] or [FlowEntry].
// JSON can spell a name with escapes, so any text that has one may.
func HasReserved(encoded []byte) bool {
	if len(encoded) == 0 {
		return false
	}
	has := func(part string) bool { return bytes.Contains(encoded, []byte(part)) }
	return has(GroupEntry) || has(FlowEntry) || has(`\u00`)
}

func editEntries(job *store.Body, edit func(entries map[string]string)) error {
	entries := Entries(job.Meta)
	if entries == nil {
		entries = map[string]string{}
	}
	edit(entries)
	if len(entries) == 0 {
		job.Meta = nil
		return nil
	}
	encoded, err := exactjson.Marshal(entries)
	if err != nil {
		return valid.Errorf("metadata", "%v", err)
	}
	job.Meta = encoded
	return valid.Size("metadata", encoded, valid.MaxMeta)
}

// DecodeMeta returns a job's metadata as users see it, which is without its costs and links.
// It returns nil if there is none.
func DecodeMeta(encoded []byte) map[string]string {
	meta := Entries(encoded)
	maps.DeleteFunc(meta, func(name, _ string) bool { return isHidden(name) })
	if len(meta) == 0 {
		return nil
	}
	return meta
}

// HasMeta reports whether a job's metadata has all of the wanted entries.
func HasMeta(encoded []byte, wanted map[string]string) bool {
	if len(wanted) == 0 {
		return true
	}
	meta := Entries(encoded)
	for name, want := range wanted {
		if value, found := meta[name]; !found || value != want {
			return false
		}
	}
	return true
}

// VisibleMeta is like [DecodeMeta], but returns JSON.
func VisibleMeta(encoded []byte) []byte {
	if !bytes.Contains(encoded, []byte(hiddenPrefix)) {
		return encoded
	}
	meta := DecodeMeta(encoded)
	if meta == nil {
		return nil
	}
	visible, _ := exactjson.Marshal(meta) // Strings that have been decoded from JSON always encode.
	return visible
}

// Entries returns all of a job's metadata.
func Entries(encoded []byte) map[string]string {
	if encoded == nil {
		return nil
	}
	var entries map[string]string
	_ = json.Unmarshal(encoded, &entries) // Metadata is validated before it is stored.
	return entries
}

func isCost(name string) bool { return strings.HasPrefix(name, store.CostPrefix) }

func isHidden(name string) bool { return isCost(name) || name == GroupEntry || name == FlowEntry }
