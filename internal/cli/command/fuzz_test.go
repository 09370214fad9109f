package command

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/exactjson"
)

// parseWords is Parse without its checks.
func parseWords(words []string) (*Template, error) {
	template := &Template{}
	for _, word := range words {
		arg, err := parseArgument(word, braces)
		if err != nil {
			return nil, err
		}
		template.args = append(template.args, arg)
	}
	return template, nil
}

// A payload fills placeholders, and changes nothing else. No command is run.
func FuzzTemplate(f *testing.F) {
	f.Add("echo\n{{a}}-{{ B }}\n{{{{x}}\n{{.Name}}\n{{{a}}}", `{"a":"{{b}}","b":[1]}`)
	f.Add("sudo\n-u\nme\nenv\nA={{a}}\n-S\nsh -c\nbash\n-oc\nx\n{{a}}", `{"a":"\u0000"}`)
	f.Add("flock\n-w\n1\nfile\n-c\n{{a}}", `[]`)
	f.Add("timeout\n--signal=9\n5\nxargs\npwsh\n-Co\n{{", `null`)
	f.Add("sh\n-c\ncurl -d '{}' {a} {1}; docker -f {{.a}}\n$a\n{{a}}", `{"a":{"$base64":"6Q=="},"a":"\udce9","n":1e999}`)
	f.Fuzz(func(t *testing.T, line, payload string) {
		words := strings.Split(line, "\n")
		_, _ = Parse(words, false) // it must only not panic
		template, err := parseWords(words)
		if err != nil {
			return
		}
		argv, err := template.expand([]byte(payload))
		if err != nil {
			return
		}
		if template.HasPlaceholders() && !json.Valid([]byte(payload)) {
			t.Errorf("%q has filled %q", payload, words)
		}
		for i, word := range words {
			if !strings.Contains(word, "{{") && argv[i] != word || hasNUL(argv[i]) && !hasNUL(word) {
				t.Errorf("%q has become %q", word, argv[i])
			}
		}
	})
}

// Any text can be escaped, and any bytes but NUL reach an argument as they are.
func FuzzExactArguments(f *testing.F) {
	f.Add("out/", []byte("caf\xe9"), ".txt")
	f.Add("{", []byte(`{{v}}\ud800`), "}")
	f.Add("{{a}}", []byte("\ufffd\r\n"), "{{{")
	f.Fuzz(func(t *testing.T, before string, value []byte, after string) {
		if slices.Contains(value, 0) {
			return
		}
		escape := strings.NewReplacer("{{", "{{{{").Replace
		source := escape(before) + "{{v}}" + escape(after)
		template, err := parseWords([]string{source})
		if err != nil {
			t.Fatal(err)
		}
		argv, err := template.expand([]byte(`{"v":` + string(exactjson.Text(value)) + `}`))
		if want := before + string(value) + after; err != nil || argv[0] != want {
			t.Errorf("%q has become %q, with the error %v; want %q", source, argv, err, want)
		}
	})
}
