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

// SetMeta adds an entry to a job's metadata, which is stored as a JSON object of strings.
func SetMeta(job *store.Spec, name, value string) error {
	if err := CheckMeta(name, value); err != nil {
		return err
	}
	return setEntry(job, name, value)
}

// CheckMeta refuses an entry that cannot be in a job's metadata.
func CheckMeta(name, value string) error {
	if !utf8.ValidString(value) {
		return valid.Errorf("metadata", "the value of %.40q is not valid UTF-8", name)
	}
	if isCost(name) {
		return valid.Errorf("metadata name", "names that begin with %q are reserved", store.CostPrefix)
	}
	return valid.Name("metadata name", name)
}

// SetCost says what a job costs under a shared limit. See [store.CostPrefix].
func SetCost(job *store.Spec, limit string, cost int64) error {
	err := cmp.Or(valid.Name("cost's limit", limit), valid.Range("cost", cost, 0, store.MaxCost))
	if err != nil {
		return err
	}
	return setEntry(job, store.CostPrefix+limit, strconv.FormatInt(cost, 10))
}

func setEntry(job *store.Spec, name, value string) error {
	entries := decodeEntries(job.Meta)
	if entries == nil {
		entries = map[string]string{}
	}
	entries[name] = value
	encoded, err := exactjson.Marshal(entries)
	if err != nil {
		return valid.Errorf("metadata", "%v", err)
	}
	job.Meta = encoded
	return valid.Size("metadata", encoded, valid.MaxMeta)
}

// DecodeMeta returns a job's metadata as users see it, which is without its costs. It returns nil if there is none.
func DecodeMeta(encoded []byte) map[string]string {
	meta := decodeEntries(encoded)
	maps.DeleteFunc(meta, func(name, _ string) bool { return isCost(name) })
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
	meta := DecodeMeta(encoded)
	for name, want := range wanted {
		if value, found := meta[name]; !found || value != want {
			return false
		}
	}
	return true
}

// VisibleMeta is like [DecodeMeta], but returns JSON.
func VisibleMeta(encoded []byte) []byte {
	if !bytes.Contains(encoded, []byte(store.CostPrefix)) {
		return encoded
	}
	meta := DecodeMeta(encoded)
	if meta == nil {
		return nil
	}
	visible, _ := exactjson.Marshal(meta) // Strings that have been decoded from JSON always encode.
	return visible
}

func decodeEntries(encoded []byte) map[string]string {
	if encoded == nil {
		return nil
	}
	var entries map[string]string
	_ = json.Unmarshal(encoded, &entries) // Metadata is validated before it is stored.
	return entries
}

func isCost(name string) bool { return strings.HasPrefix(name, store.CostPrefix) }
