package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// Change turns one entry of a store into what a file says.
type Change struct {
	ID
	Before *Entry // nil if the store has no such entry
	After  *Entry // nil if it is to have none
}

// Diff returns the changes that turn current into wanted. Additions and changes come first, and then removals in
// reverse order. So nothing ever refers to an entry that is missing.
func Diff(current, wanted Entries) []Change {
	var changes []Change
	for _, e := range wanted.Sorted() {
		if before := current[e.ID]; !e.Equal(before) {
			changes = append(changes, Change{ID: e.ID, Before: before, After: e})
		}
	}
	for _, e := range slices.Backward(current.Sorted()) {
		if wanted[e.ID] == nil {
			changes = append(changes, Change{ID: e.ID, Before: e})
		}
	}
	return changes
}

// Extras returns those of a store's entries that the file does not name, apart from those of its unmanaged sections.
func (f *File) Extras(current Entries) Entries {
	extras := maps.Clone(current)
	maps.DeleteFunc(extras, func(id ID, _ *Entry) bool { return f.Entries[id] != nil || f.unmanaged[id.outer().Kind] })
	return extras
}

// References returns the plan or the named limits that the entry needs.
func (e *Entry) References() (ids []ID, line int) {
	if plan := e.Field("plan"); plan.Name != "" && plan.Text != weir.DefaultPlan {
		return []ID{{Kind: Plan, Name: plan.Text}}, plan.Line
	}
	uses := e.Field("uses")
	for _, name := range uses.List {
		ids = append(ids, ID{Kind: Limit, Name: name})
	}
	return ids, uses.Line
}

// CheckReferences records a mistake for each plan or named limit that would be missing once the file is applied.
// kept has the entries of the store that stay beside the file's.
func (f *File) CheckReferences(kept Entries) {
	all := maps.Clone(kept)
	maps.Copy(all, f.Entries)
	names := map[Kind][]string{Plan: all.namesOf(Plan), Limit: all.namesOf(Limit)}
	for _, e := range all.Sorted() {
		ids, line := e.References()
		for _, id := range ids {
			switch {
			case all[id] != nil:
			case f.Entries[e.ID] == nil:
				f.Refuse(0, "%v would be pruned, but %v has it; add it to the file", id, e)
			default:
				f.refuseWord(line, fmt.Sprintf("%v: there is no %v", e, id), id.Name, names[id.Kind])
			}
		}
	}
}

// Deletes reports whether the change deletes its entry. Otherwise it is made by setting [Change.Settings].
func (c Change) Deletes() bool { return c.After == nil && !c.Kind.existsOnlyBySettings() }

// Settings returns the wanted fields, and for each field that is to go, the value that restores its default.
// retention is the store's default.
func (c Change) Settings(retention store.Retention) *Entry {
	e := &Entry{ID: c.ID}
	if c.After != nil {
		e.Fields = slices.Clone(c.After.Fields)
	}
	if c.Before == nil || c.Kind == Schedule { // A schedule is always set as a whole.
		return e
	}
	defaults := retentionTexts(retention)
	defaults["share"] = string(weir.ShareTime)
	defaults["plan"] = weir.DefaultPlan
	for _, old := range c.Before.Fields {
		switch {
		case e.Has(old.Name), strings.HasSuffix(old.Name, "burst"): // A burst is set along with its rate.
		case old.List != nil:
			e.Fields = append(e.Fields, Field{Name: old.Name, List: []string{}})
		default:
			e.Fields = append(e.Fields, Field{Name: old.Name, Text: cmp.Or(defaults[old.Name], "none")})
		}
	}
	return e
}

// Action is "add", "change" or "remove".
func (c Change) Action() string {
	switch {
	case c.Before == nil:
		return "add"
	case c.After == nil:
		return "remove"
	default:
		return "change"
	}
}

// String returns a line for the entry, and one for each value that goes or comes.
func (c Change) String() string {
	before, after := cmp.Or(c.Before, &Entry{}), cmp.Or(c.After, &Entry{})
	lines := []string{fmt.Sprintf("%s %v", c.Action(), c.ID)}
	for _, old := range before.Fields {
		field := after.Field(old.Name)
		if field.equal(old) {
			continue
		}
		lines = append(lines, "  - "+old.String())
		if field.Name != "" {
			lines = append(lines, "  + "+field.String())
		}
	}
	for _, field := range after.Fields {
		if !before.Has(field.Name) {
			lines = append(lines, "  + "+field.String())
		}
	}
	return strings.Join(lines, "\n")
}

// MarshalJSON writes all the fields from before and after the change, with null for an entry that is missing.
func (c Change) MarshalJSON() ([]byte, error) {
	return marshal(struct {
		Action string `json:"action"`
		ID
		Before map[string]any `json:"before"`
		After  map[string]any `json:"after"`
	}{Action: c.Action(), ID: c.ID, Before: c.Before.values(), After: c.After.values()})
}
