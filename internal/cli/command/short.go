package command

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
)

// shortPlaceholders stand for a whole record, or for a part of the path that it is.
var shortPlaceholders = map[string]func(path string) string{
	"{}":   func(path string) string { return path },
	"{.}":  withoutExtension,
	"{/}":  baseName,
	"{//}": directory,
	"{/.}": func(path string) string { return withoutExtension(baseName(path)) },
}

func isShort(field string) bool { return shortPlaceholders[field] != nil }

// ParseShort is like [Parse], but unless literal is set it also takes the placeholders {}, {.}, {/}, {//} and {/.}.
//
// A command line that has no placeholder gets a plain record, such as a line, as its last argument. It gets any other
// record on its standard input. If stdin is set, it gets every record there and none as an argument.
func ParseShort(argv []string, literal, stdin bool) (*Template, error) {
	syntax := bracesAndShort
	if literal {
		syntax = braces
	}
	t, err := parse(argv, syntax, literal)
	if err != nil || stdin || t.HasPlaceholders() {
		return t, err
	}
	record, _ := parseArgument("{}", bracesAndShort) // It is well formed.
	t.args = append(t.args, record)
	t.implicit = true
	if err := cmp.Or(checkName(t.args), checkScripts(t.args), checkBatchFile(t.path, t.args)); err != nil {
		return nil, err
	}
	return t, nil
}

// argumentsFor leaves out an implicit last argument, unless the payload is a plain record.
func (t *Template) argumentsFor(values fields, payload []byte) []argument {
	if _, isPlain := recordOf(values, payload); t.implicit && !isPlain {
		return t.args[:len(t.args)-1]
	}
	return t.args
}

// leavesOutRecord reports whether a command line from expand lacks its implicit last argument.
// The record then goes to standard input.
func (t *Template) leavesOutRecord(argv []string) bool { return len(argv) < len(t.args) }

// RecordText returns what {} stands for in a payload, for a message.
func RecordText(payload []byte) string {
	record, _ := recordOf(parseFields(payload), payload)
	if text, err := argumentText(record); err == nil {
		return text
	}
	return string(record)
}

// recordOf returns the value that {} stands for: the line of a payload that has no other field, and otherwise the
// payload itself. It is plain unless it is some other object, or an array.
func recordOf(values fields, payload []byte) (record json.RawMessage, isPlain bool) {
	if line := values["line"]; len(values) == 1 && len(line) == 1 {
		return line[0], true
	}
	record = bytes.TrimSpace(payload)
	return record, !bytes.HasPrefix(record, []byte("{")) && !bytes.HasPrefix(record, []byte("["))
}

// separators are the characters that divide a path.
var separators = string(slices.Compact([]rune{'/', os.PathSeparator}))

// splitPath returns a path up to its last element, and that element without any separators after it.
// Unlike the functions of package filepath, it cleans nothing: "./-a" must not become an option.
func splitPath(path string) (dir, name string) {
	trimmed := strings.TrimRight(path, separators)
	if trimmed == "" {
		return path, path
	}
	start := strings.LastIndexAny(trimmed, separators) + 1
	return trimmed[:start], trimmed[start:]
}

func baseName(path string) string {
	_, name := splitPath(path)
	return name
}

func directory(path string) string {
	dir, _ := splitPath(path)
	trimmed := strings.TrimRight(dir, separators)
	switch {
	case dir == "":
		return "."
	case trimmed == "":
		return dir
	}
	return trimmed
}

// withoutExtension leaves the dots at the start of a name alone. Otherwise "a/.profile" would become its directory.
func withoutExtension(path string) string {
	name := path[strings.LastIndexAny(path, separators)+1:]
	if !strings.Contains(strings.TrimLeft(name, "."), ".") {
		return path
	}
	return path[:strings.LastIndexByte(path, '.')]
}
