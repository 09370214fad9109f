package command

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// A payload fills placeholders, and changes nothing else. No command is run.
func FuzzTemplate(f *testing.F) {
	f.Add("echo\n{{a}}-{{ B }}\n{{{{x}}\n{{.Name}}\n{{{a}}}", `{"a":"{{b}}","b":[1]}`)
	f.Add("sudo\n-u\nme\nenv\nA={{a}}\n-S\nsh -c\nbash\n-oc\nx\n{{a}}", `{"a":"\u0000"}`)
	f.Add("flock\n-w\n1\nfile\n-c\n{{a}}", `[]`)
	f.Add("timeout\n--signal=9\n5\nxargs\npwsh\n-Co\n{{", `null`)
	f.Fuzz(func(t *testing.T, line, payload string) {
		words := strings.Split(line, "\n")
		_, _ = Parse(words) // it must only not panic
		template := &Template{}
		for _, word := range words {
			arg, err := parseArgument(word)
			if err != nil {
				return
			}
			template.args = append(template.args, arg)
		}
		argv, err := template.expand([]byte(payload))
		if err != nil {
			return
		}
		if slices.ContainsFunc(template.args, argument.hasPlaceholder) && !json.Valid([]byte(payload)) {
			t.Errorf("%q has filled %q", payload, words)
		}
		for i, word := range words {
			if !strings.Contains(word, "{{") && argv[i] != word || hasNUL(argv[i]) && !hasNUL(word) {
				t.Errorf("%q has become %q", word, argv[i])
			}
		}
	})
}
