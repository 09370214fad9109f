package command

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// A Template is a command line whose arguments may hold placeholders.
//
// {{field}} stands for that top-level field of the payload: the bytes of a string or of
// {"$base64":"..."}, and anything else but null as its JSON text. An exact name wins over
// one in another letter case, and spaces just inside the braces are ignored. A value stays
// within its argument and is not searched for placeholders.
//
// {{{{ is a literal {{. Braces around a leading dot, such as docker's {{.Name}},
// are left as they are.
type Template struct {
	path       string
	args       []argument // from the command's name on
	lookalikes []lookalike
	// implicit says that the command line was given with no placeholder, and that its last argument is a {} which
	// only plain records fill. See [ParseShort].
	implicit bool
}

// Parse checks a command line and finds its program. It refuses a placeholder
// that would let a payload choose what is run: one in the command's name or in
// the script of a shell, also behind wrappers such as env and sudo.
// Unless literal is set, it also refuses the placeholders of other tools, such as {}.
func Parse(argv []string, literal bool) (*Template, error) { return parse(argv, braces, literal) }

func parse(argv []string, syntax *regexp.Regexp, literal bool) (*Template, error) {
	if len(argv) == 0 || argv[0] == "" {
		return nil, errors.New("no command to run; give one after --")
	}
	args := make([]argument, len(argv))
	for i, source := range argv {
		var err error
		args[i], err = parseArgument(source, syntax)
		if err != nil {
			return nil, err
		}
	}
	if err := checkName(args); err != nil {
		return nil, err
	}
	if err := checkScripts(args); err != nil {
		return nil, err
	}
	var lookalikes []lookalike
	if !literal {
		var err error
		lookalikes, err = findForeign(args)
		if err != nil {
			return nil, err
		}
	}
	path, err := findProgram(args[0].texts[0])
	if err != nil {
		return nil, err
	}
	if err := checkBatchFile(path, args); err != nil {
		return nil, err
	}
	return &Template{path: path, args: args, lookalikes: lookalikes}, nil
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return path, nil
	}
	advice := "check its name and that it is executable, or give its path"
	if strings.Contains(name, " ") {
		advice = "no shell is involved, so give the program and each argument as separate words"
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	return "", fmt.Errorf("cannot run %q: %w; %s", name, err, advice)
}

// HasPlaceholders reports whether any of a payload goes into the command line.
func (t *Template) HasPlaceholders() bool {
	return slices.ContainsFunc(t.args, argument.hasPlaceholder)
}

// Check returns a [*MismatchError] if the command line does not match the names of a payload's fields.
// It does not look at their values.
func (t *Template) Check(payload []byte) error {
	_, err := t.match(payload)
	return err
}

// match does the work of [Template.Check]. It also returns the payload's fields, unless the command line needs none.
func (t *Template) match(payload []byte) (fields, error) {
	if !t.HasPlaceholders() && len(t.lookalikes) == 0 {
		return nil, nil
	}
	values := parseFields(payload)
	for _, l := range t.lookalikes {
		if len(values.matching(l.field)) > 0 {
			return nil, mismatchf("%s is not a placeholder of weir's, and this payload's are %s; %s",
				l.text, values.placeholders(), literalAdvice)
		}
	}
	for _, arg := range t.args {
		for _, name := range arg.fields {
			if isShort(name) {
				continue // Every payload fills it.
			}
			if values == nil {
				return nil, mismatchf("cannot fill {{%s}}: the payload %#.40q is not a JSON object", name, payload)
			}
			if err := values.check(name); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

// expand returns the command line for one payload.
func (t *Template) expand(payload []byte) ([]string, error) {
	values, err := t.match(payload)
	if err != nil {
		return nil, err
	}
	args := t.argumentsFor(values, payload)
	argv := make([]string, len(args))
	for i, arg := range args {
		argv[i] = arg.texts[0]
		for j, name := range arg.fields {
			value, err := fill(name, values, payload)
			if err != nil {
				return nil, fmt.Errorf("cannot fill %s: %w", spell(name), err)
			}
			argv[i] += value + arg.texts[j+1]
		}
	}
	return argv, nil
}

// fill returns the text for one placeholder, given a payload and its fields.
func fill(name string, values fields, payload []byte) (string, error) {
	if !isShort(name) {
		return values.text(name)
	}
	record, _ := recordOf(values, payload)
	text, err := argumentText(record)
	return shortPlaceholders[name](text), err
}
