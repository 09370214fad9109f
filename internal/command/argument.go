package command

import (
	"fmt"
	"regexp"
	"strings"
)

// An argument is one word of a command line: texts with a field between each two.
type argument struct {
	source string
	texts  []string
	fields []string
}

func (a argument) hasPlaceholder() bool { return len(a.fields) > 0 }

// braces matches, in order of preference: the escape, a placeholder with perhaps
// a brace of plain text before it, and an opening that nothing closes.
var braces = regexp.MustCompile(`\{\{\{\{|(\{?)\{\{([^{}]*)\}\}|\{\{`)

func parseArgument(source string) (argument, error) {
	arg := argument{source: source}
	text, end := "", 0
	for _, m := range braces.FindAllStringSubmatchIndex(source, -1) {
		match, name := source[m[0]:m[1]], ""
		text, end = text+source[end:m[0]], m[1]
		if m[4] >= 0 {
			name = strings.TrimSpace(source[m[4]:m[5]])
		}
		switch {
		case match == "{{{{":
			text += "{{"
		case name == "":
			return argument{}, fmt.Errorf("the {{ in %q starts no placeholder; write {{field}}, or {{{{ for a literal {{", source)
		case name[0] == '.':
			text += match
		default:
			arg.texts = append(arg.texts, text+source[m[2]:m[3]])
			arg.fields = append(arg.fields, name)
			text = ""
		}
	}
	arg.texts = append(arg.texts, text+source[end:])
	return arg, nil
}
