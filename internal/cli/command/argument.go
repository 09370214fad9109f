package command

import (
	"fmt"
	"regexp"
	"strings"
)

// An argument is one word of a command line. It alternates between literal text and placeholders:
// texts[0], fields[0], texts[1], and so on. There is always one more text than there are fields.
type argument struct {
	source string // as it was given
	texts  []string
	fields []string // the name of a field, or a short placeholder with its braces
	syntax *regexp.Regexp
}

func (a argument) hasPlaceholder() bool { return len(a.fields) > 0 }

// withoutPlaceholders returns the argument with an underscore for each placeholder and each escape.
func (a argument) withoutPlaceholders() string {
	return a.syntax.ReplaceAllStringFunc(a.source, func(match string) string {
		if dotted.MatchString(match) {
			return match
		}
		return "_"
	})
}

// braces matches, in order of preference: the escape, a placeholder with perhaps
// a brace of plain text before it, and an opening that nothing closes.
var braces = regexp.MustCompile(`\{\{\{\{|(\{?)\{\{([^{}]*)\}\}|\{\{`)

// bracesAndShort also matches the short placeholders: see short.go.
var bracesAndShort = regexp.MustCompile(braces.String() + `|\{(?:\.|/|//|/\.)?\}`)

// spell returns the placeholder for an element of [argument.fields], as users write it.
func spell(field string) string {
	if isShort(field) {
		return field
	}
	return "{{" + field + "}}"
}

func parseArgument(source string, syntax *regexp.Regexp) (argument, error) {
	arg := argument{source: source, syntax: syntax}
	text := "" // since the last placeholder
	end := 0   // of the last match
	for _, indexes := range syntax.FindAllStringSubmatchIndex(source, -1) {
		text += source[end:indexes[0]]
		end = indexes[1]
		match := submatch(source, indexes, 0)
		leadingBrace := submatch(source, indexes, 1)
		name := strings.TrimSpace(submatch(source, indexes, 2))
		if isShort(match) {
			name = match
		}
		switch {
		case match == "{{{{":
			text += "{{"
		case name == "":
			return argument{}, fmt.Errorf(
				"the {{ in %q starts no placeholder; write {{field}}, or {{{{ for a literal {{", source)
		case name[0] == '.':
			text += match
		default:
			arg.texts = append(arg.texts, text+leadingBrace)
			arg.fields = append(arg.fields, name)
			text = ""
		}
	}
	arg.texts = append(arg.texts, text+source[end:])
	return arg, nil
}

// submatch returns the text of group n, given the indexes of a match of a regular expression in s.
// Group 0 is the whole match. A group that took no part in the match is empty.
func submatch(s string, indexes []int, n int) string {
	start, end := indexes[2*n], indexes[2*n+1]
	if start < 0 {
		return ""
	}
	return s[start:end]
}
