package manifest

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir/internal/store/valid"
)

// load returns the root of the file's one document, or nil after recording why there is none.
func (f *File) load(text string) *yaml.Node {
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(joinSurrogates(text)))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			// A program that failed to write the file must not cause everything to be pruned.
			f.Refuse(0, "it is empty; for no settings at all, write {}")
			return nil
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			f.refuseSyntax(err, text)
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
			continue
		case root != nil:
			f.Refuse(document.Line, "a second document begins here; put all settings in one")
			return nil
		}
		root = document.Content[0]
		if budget := maxExpandedBytes; !fits(root, maxDepth, &budget) {
			f.Refuse(0, "with its aliases filled in, it is too large or too deeply nested")
			return nil
		}
	}
}

// jsonEscape matches a surrogate pair in JSON, or else the start of any other escape.
var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)

// joinSurrogates makes a JSON file readable as YAML, which lacks the two escapes that JSON writes for an emoji.
func joinSurrogates(text string) string {
	if !json.Valid([]byte(text)) {
		return text
	}
	return jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var char string
		if len(escape) == len(`\ud83d\ude00`) && json.Unmarshal([]byte(`"`+escape+`"`), &char) == nil {
			return char
		}
		return escape
	})
}

// refuseSyntax records an error of the YAML library, with advice for the usual causes.
func (f *File) refuseSyntax(err error, text string) {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		f.Refuse(0, "it is not YAML: %v", err)
		return
	}
	number := failure.Mark.Line
	line := lineOf(text, number)
	switch begins := failure.ContextMark.Line; {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		f.Refuse(number, "it is indented with a tab; YAML needs spaces")
	case strings.Contains(lineOf(text, number-1), ":\u00a0"):
		f.Refuse(number-1, "it has a no-break space after the colon; YAML needs a plain space")
	case strings.Contains(line, ":\u00a0"):
		f.Refuse(number, "it has a no-break space after the colon; YAML needs a plain space")
	case strings.HasPrefix(line, "```"):
		f.Refuse(number, "it is the fence of a code block in Markdown; remove it")
	case strings.Contains(line, "cron: *") || strings.Contains(line, "cron: @"):
		f.Refuse(number, "put the cron expression in quotes, since YAML gives its first character a meaning")
	case begins > 0 && begins != number:
		f.Refuse(number, "it is not YAML: %.200s, %s that begins in line %d", failure.Message, failure.ContextMsg, begins)
	default:
		f.Refuse(number, "it is not YAML: %.200s", failure.Message)
	}
}

// lineOf returns the line with a number, from 1, or "" if there is none.
func lineOf(text string, number int) string {
	lines := strings.Split(text, "\n")
	if number < 1 || number > len(lines) {
		return ""
	}
	return lines[number-1]
}

// A few lines of aliases can stand for a tree of any size, or for a cycle.
const (
	maxExpandedBytes = 8 * MaxBytes
	maxDepth         = valid.MaxDepth + 10 // for a payload, and the mappings around it
)

// fits reports whether a tree, with its aliases filled in, is within a depth and a budget of bytes.
// It takes the tree's size out of the budget.
func fits(node *yaml.Node, depth int, budget *int) bool {
	const bytesPerNode = 16
	node = resolve(node)
	*budget -= bytesPerNode + len(node.Value)
	if depth < 0 || *budget < 0 {
		return false
	}
	for _, child := range node.Content {
		if !fits(child, depth-1, budget) {
			return false
		}
	}
	return true
}

// resolve returns the node that an alias stands for, and any other node as it is.
func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// A pair is one name of a mapping, with its value.
type pair struct {
	name  string
	line  int
	value *yaml.Node
}

// pairs returns the pairs of a mapping, followed by those that it merges in with "<<" and does not override.
// An empty value counts as an empty mapping. what names the node in messages.
func (f *File) pairs(node *yaml.Node, what string) []pair {
	if isNull(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		f.Refuse(node.Line, "%s must be a mapping, with lines of the form \"name: value\" indented under it", what)
		return nil
	}
	var pairs, merged []pair
	firstLine := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], resolve(node.Content[i+1])
		if key.ShortTag() == "!!merge" {
			merged = append(merged, f.mergedPairs(value)...)
			continue
		}
		name, ok := f.scalar(resolve(key), "a name in "+what)
		if !ok {
			continue
		}
		if first, isTaken := firstLine[name]; isTaken {
			f.Refuse(key.Line, "%s has %.300q twice; the first is in line %d", what, name, first)
			continue
		}
		firstLine[name] = key.Line
		pairs = append(pairs, pair{name: name, line: key.Line, value: value})
	}
	for _, p := range merged {
		if _, isTaken := firstLine[p.name]; !isTaken {
			firstLine[p.name] = p.line
			pairs = append(pairs, p)
		}
	}
	return pairs
}

func (f *File) mergedPairs(value *yaml.Node) (pairs []pair) {
	for _, source := range items(value) {
		pairs = append(pairs, f.pairs(source, "the value of <<")...)
	}
	return pairs
}

// items returns the items of a list. Any other node counts as a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	list := make([]*yaml.Node, len(node.Content))
	for i, item := range node.Content {
		list[i] = resolve(item)
	}
	return list
}

// scalar returns a value as it is written, so that names such as 007, no and 1.10 stay what they are.
func (f *File) scalar(node *yaml.Node, what string) (text string, ok bool) {
	isPlain := node.Style == 0
	switch {
	case node.Kind != yaml.ScalarNode:
		f.Refuse(node.Line, "%s must be a single value; if it is text, put it in quotes", what)
	case node.Style&yaml.TaggedStyle != 0 && node.ShortTag() != "!!str":
		f.Refuse(node.Line, "%s has the tag %.40q, which weir does not know", what, node.Tag)
	case isPlain && node.Value == "":
		f.Refuse(node.Line, "%s has no value; give it one, or leave it out", what)
	case isPlain && strings.HasPrefix(node.Value, "\u00a0"):
		f.Refuse(node.Line, "%s begins with a no-break space; YAML needs plain spaces", what)
	case isPlain && strings.IndexAny(node.Value, "“”„‘’") == 0:
		f.Refuse(node.Line, "%s is in curly quotes; YAML needs straight ones", what)
	default:
		return node.Value, true
	}
	return "", false
}
