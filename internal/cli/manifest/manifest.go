// Package manifest reads, writes and compares the file of "weir apply" and "weir config".
//
// A file and a store are both read into entries, whose fields have the names and the text of the command line's flags.
// What that text means is left to the flags' own parsers, so the file and the command line cannot disagree.
package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Kind says what an entry describes.
type Kind string

// The kinds of entry.
const (
	Limit    Kind = "limit"
	Plan     Kind = "plan"
	Tenant   Kind = "tenant"
	Queue    Kind = "queue"
	Key      Kind = "key" // one key of a queue
	Schedule Kind = "schedule"
)

// sections has the kinds that stand at the top of a file. An entry refers only to those of earlier sections.
var sections = []Kind{Limit, Plan, Tenant, Queue, Schedule}

// plural returns the word under which a file lists the entries of a kind.
func (k Kind) plural() string { return string(k) + "s" }

// existsOnlyBySettings reports whether an entry of the kind that has no fields is the same as no entry.
// Such an entry is never deleted, but reset, which leaves its jobs and its pause as they are.
func (k Kind) existsOnlyBySettings() bool { return k == Tenant || k == Queue || k == Key }

// ID identifies an entry.
type ID struct {
	Kind  Kind   `json:"kind"`
	Name  string `json:"name"`
	Queue string `json:"queue,omitzero"` // only for a [Key]
}

func (id ID) String() string {
	if id.Kind == Key {
		return fmt.Sprintf("key %.300q in queue %.300q", id.Name, id.Queue)
	}
	return fmt.Sprintf("%s %.300q", id.Kind, id.Name)
}

// outer returns the ID of a key's queue, and any other ID as it is.
func (id ID) outer() ID {
	if id.Kind == Key {
		return ID{Kind: Queue, Name: id.Queue}
	}
	return id
}

// compare orders entries as a file does, with each queue followed by its keys.
func (id ID) compare(other ID) int {
	a, b := id.outer(), other.outer()
	return cmp.Or(
		cmp.Compare(slices.Index(sections, a.Kind), slices.Index(sections, b.Kind)),
		cmp.Compare(a.Name, b.Name),
		cmp.Compare(id.Queue, other.Queue),
		cmp.Compare(id.Name, other.Name),
	)
}

// Entry has the settings of one limit, plan, tenant, queue, key or schedule. What it leaves out has its default.
type Entry struct {
	ID
	Line   int // 0 unless it is from a file
	Fields []Field
	// Omits names what the store has for the entry but no field can hold. It is usually empty.
	Omits string
}

// Field is one setting. Most have a Text, but "uses" has a List, and "meta" and "cost" have a Map.
// The Text of "payload" is JSON.
type Field struct {
	Name string
	Line int
	Text string
	List []string
	Map  map[string]string
}

// Field returns the field with a name, or the zero Field. The entry may be nil.
func (e *Entry) Field(name string) Field {
	if e == nil {
		return Field{}
	}
	if i := slices.IndexFunc(e.Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return e.Fields[i]
	}
	return Field{}
}

// Has reports whether the entry has a field. The entry may be nil.
func (e *Entry) Has(name string) bool { return e.Field(name).Name != "" }

// Equal reports whether both entries exist and have the same fields, in any order.
func (e *Entry) Equal(other *Entry) bool {
	if e == nil || other == nil || len(e.Fields) != len(other.Fields) {
		return false
	}
	return !slices.ContainsFunc(e.Fields, func(f Field) bool { return !f.equal(other.Field(f.Name)) })
}

func (f Field) equal(g Field) bool {
	return f.Name == g.Name && f.Text == g.Text && slices.Equal(f.List, g.List) && maps.Equal(f.Map, g.Map)
}

// Entries is a set of entries.
type Entries map[ID]*Entry

// Sorted returns the entries in the order of a file.
func (all Entries) Sorted() []*Entry {
	return slices.SortedFunc(maps.Values(all), func(a, b *Entry) int { return a.compare(b.ID) })
}

func (all Entries) namesOf(kind Kind) []string {
	var names []string
	for id := range all {
		if id.Kind == kind {
			names = append(names, id.Name)
		}
	}
	slices.Sort(names)
	return names
}
