package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// WriteYAML writes the entries as a file.
//
// The YAML library would write characters that reorder a terminal's text as they are. So values
// are quoted here, with Go's escapes, which YAML has too.
func (all Entries) WriteYAML(w io.Writer) {
	bySection := map[Kind][]*Entry{}
	for _, e := range all.withQueuesOfKeys().Sorted() {
		section := e.outer().Kind
		bySection[section] = append(bySection[section], e)
	}
	for i, section := range sections {
		if i > 0 {
			fmt.Fprintln(w)
		}
		entries := bySection[section]
		writeHeading(w, "", section.plural(), len(entries) > 0)
		for i, e := range entries {
			startsKeys := e.Kind == Queue && i+1 < len(entries) && entries[i+1].Kind == Key
			e.writeYAML(w, startsKeys)
		}
	}
}

func (e *Entry) writeYAML(w io.Writer, startsKeys bool) {
	indent := "  "
	if e.Kind == Key {
		indent = "      "
	}
	writeHeading(w, indent, e.Name, len(e.Fields) > 0 || startsKeys)
	for _, field := range e.Fields {
		fmt.Fprintf(w, "%s  %v\n", indent, field)
	}
	if startsKeys {
		writeHeading(w, indent+"  ", Key.plural(), true)
	}
}

func writeHeading(w io.Writer, indent, name string, hasContent bool) {
	if hasContent {
		fmt.Fprintf(w, "%s%s:\n", indent, quote(name))
	} else {
		fmt.Fprintf(w, "%s%s: {}\n", indent, quote(name))
	}
}

// withQueuesOfKeys returns the entries, and a blank one for each queue of which only keys have settings.
func (all Entries) withQueuesOfKeys() Entries {
	more := maps.Clone(all)
	for id := range all {
		more.at(id.outer())
	}
	return more
}

// String returns the field as a line of a file.
func (f Field) String() string {
	var parts []string
	switch {
	case f.List != nil:
		for _, item := range f.List {
			parts = append(parts, quote(item))
		}
		return fmt.Sprintf("%s: [%s]", f.Name, strings.Join(parts, ", "))
	case f.Map != nil:
		for _, name := range slices.Sorted(maps.Keys(f.Map)) {
			parts = append(parts, quote(name)+": "+quote(f.Map[name]))
		}
		return fmt.Sprintf("%s: {%s}", f.Name, strings.Join(parts, ", "))
	case f.Name == "payload":
		return f.Name + ": " + f.Text
	default:
		return f.Name + ": " + quote(f.Text)
	}
}

// Text is written without quotes only if any tool that rewrites the file would leave it as it is.
var (
	plainLiteral  = regexp.MustCompile(`^(true|false|0|-?[1-9]\d{0,9}|(0|[1-9]\d{0,3})\.\d{0,5}[1-9])$`)
	plainDuration = regexp.MustCompile(`^(\d+/)?(\d[\d.]*(d|h|m|s|ms))+$`)
	plainWord     = regexp.MustCompile(`^[A-Za-z][\w./@-]*$`)
	reservedWord  = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

func quote(text string) string {
	isWord := plainWord.MatchString(text) && !reservedWord.MatchString(text)
	if isWord || plainLiteral.MatchString(text) || plainDuration.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// MarshalJSON writes the entries in the shape of a file.
func (all Entries) MarshalJSON() ([]byte, error) {
	type object = map[string]any
	file := map[string]map[string]object{}
	for _, section := range sections {
		file[section.plural()] = map[string]object{}
	}
	for _, e := range all.withQueuesOfKeys().Sorted() {
		if e.Kind != Key {
			file[e.Kind.plural()][e.Name] = e.values()
			continue
		}
		queue := file[Queue.plural()][e.Queue]
		keys, ok := queue[Key.plural()].(object)
		if !ok {
			keys = object{}
			queue[Key.plural()] = keys
		}
		keys[e.Name] = e.values()
	}
	return marshal(file)
}

// textFields are the fields whose text is a name, even if it looks like a number.
var textFields = []string{"plan", "kind", "queue", "key", "sequence", "on-failure", "unique", "payload-json"}

// values returns the fields as JSON has them, or nil for a nil entry.
func (e *Entry) values() map[string]any {
	if e == nil {
		return nil
	}
	values := map[string]any{}
	for _, f := range e.Fields {
		switch {
		case f.List != nil:
			values[f.Name] = f.List
		case f.Map != nil:
			values[f.Name] = f.Map
		case f.Name == "payload", plainLiteral.MatchString(f.Text) && !slices.Contains(textFields, f.Name):
			values[f.Name] = json.RawMessage(f.Text)
		default:
			values[f.Name] = f.Text
		}
	}
	return values
}

// unsafeInYAML matches the characters that JSON may have unescaped, but that YAML refuses or takes for line ends.
var unsafeInYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// marshal returns JSON that means the same when it is read as YAML.
func marshal(v any) ([]byte, error) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	escape := func(char string) string { return fmt.Sprintf(`\u%04x`, []rune(char)[0]) }
	return []byte(unsafeInYAML.ReplaceAllStringFunc(b.String(), escape)), err
}
