package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 16 << 20

// unmanaged takes the place of a section whose entries something else sets, so that they are never pruned.
const unmanaged = "unmanaged"

// File is a file that has been parsed, with the mistakes that have been found in it so far.
type File struct {
	Entries Entries

	name       string
	fieldNames map[Kind][]string
	unmanaged  map[Kind]bool
	mistakes   []mistake
}

// Parse reads a file's entries, given the names of the fields that each kind has. It goes on after a mistake
// where it can, and [File.Err] reports them all. It returns false if the text is not even YAML.
func Parse(name, text string, fieldNames map[Kind][]string) (f *File, isYAML bool) {
	f = &File{Entries: Entries{}, name: name, fieldNames: fieldNames, unmanaged: map[Kind]bool{}}
	root := f.load(text)
	if root == nil {
		return f, false
	}
	var headings []string
	for _, kind := range sections {
		headings = append(headings, kind.plural())
	}
	for _, p := range f.pairs(root, "the file") {
		i := slices.Index(headings, p.name)
		switch {
		case i >= 0 && p.value.Value == unmanaged:
			f.unmanaged[sections[i]] = true
		case i >= 0:
			f.parseSection(ID{Kind: sections[i]}, p.value)
		case !strings.HasPrefix(p.name, "x-"): // As in a Compose file, such a section only holds anchors.
			f.refuseWord(p.line, fmt.Sprintf("there is no section %.40q", p.name), p.name, headings)
		}
	}
	return f, true
}

// parseSection reads entries whose IDs are id with a name.
func (f *File) parseSection(id ID, node *yaml.Node) {
	for _, p := range f.pairs(node, fmt.Sprintf("%q", id.Kind.plural())) {
		id.Name = p.name
		if id.Kind == Queue && isInternalQueue(id.Name) {
			f.Refuse(p.line, "%v: queues whose names begin with %q are weir's own", id, internalQueuePrefix)
			continue
		}
		f.parseEntry(&Entry{ID: id, Line: p.line}, p.value)
	}
}

func (f *File) parseEntry(e *Entry, node *yaml.Node) {
	f.Entries[e.ID] = e
	known := f.fieldNames[e.Kind]
	if e.Kind == Queue {
		known = append(slices.Clip(known), Key.plural())
	}
	for _, p := range f.pairs(node, e.String()) {
		switch {
		case p.name == "paused":
			f.Refuse(p.line, "%v: a file neither pauses nor resumes; use the commands pause and resume", e)
		case !slices.Contains(known, p.name):
			f.refuseWord(p.line, fmt.Sprintf("%v: there is no setting %.40q", e, p.name), p.name, known)
		case p.name == Key.plural():
			f.parseSection(ID{Kind: Key, Queue: e.Name}, p.value)
		default:
			before := len(f.mistakes)
			field := f.parseField(p, fmt.Sprintf("%v: %s", e, p.name))
			if len(f.mistakes) == before {
				e.Fields = append(e.Fields, field)
			}
		}
	}
}

func (f *File) parseField(p pair, what string) Field {
	field := Field{Name: p.name, Line: p.line}
	switch p.name {
	case "uses":
		field.List = []string{}
		for _, item := range items(p.value) {
			field.List = append(field.List, f.text(item, what))
		}
	case "meta", "cost":
		field.Map = map[string]string{}
		for _, item := range f.pairs(p.value, what) {
			field.Map[item.name] = f.text(item.value, what)
		}
	case "payload":
		field.Text = string(f.appendJSON(nil, p.value, what))
	default:
		field.Text = f.text(p.value, what)
	}
	return field
}

// text is [File.scalar] for a setting, where null is more likely a template's missing value than a name.
func (f *File) text(node *yaml.Node, what string) string {
	if isNull(node) {
		f.Refuse(node.Line, "%s has no value; give it one, or leave it out", what)
		return ""
	}
	text, _ := f.scalar(node, what)
	return text
}
