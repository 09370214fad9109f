package command

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// expandOne fills a single argument from the payload.
func expandOne(t *testing.T, arg, payload string) ([]string, error) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	template, err := Parse([]string{self, arg}, false)
	if err != nil {
		return nil, err
	}
	argv, err := template.expand([]byte(payload))
	if err != nil {
		return nil, err
	}
	return argv[1:], nil
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func TestExpand(t *testing.T) {
	const payload = `{"s":"a \"b\" $(c)", "S":"upper", "n": 1.50, "o":{"a": [null]}, "b":{"$base64":"Y2Fm6Q=="}, "d":1, "d":1, "u":"\ud83d\ude00\ufffd", "First Name":"Zo\u00eb", "t":"{{s}}", "e":""}`
	for arg, want := range map[string]string{
		"{{s}}":                `a "b" $(c)`,
		"{{S}}":                "upper",
		"-n={{n}}/{{ n }}.":    "-n=1.50/1.50.",
		"{{o}}":                `{"a": [null]}`,
		"{{b}}.txt":            "caf\xe9.txt",
		"{{d}}":                "1",
		"{{u}}":                "😀\ufffd",
		"{{first name}}":       "Zoë",
		"{{t}}":                "{{s}}",
		"{{e}}":                "",
		"{{{n}}}":              "{1.50}",
		"{{{{json .}} {{n}}":   "{{json .}} 1.50",
		"{{.Name}}={{ .ID }}":  "{{.Name}}={{ .ID }}",
		`{"a":{"b":{{n}}}} {}`: `{"a":{"b":1.50}} {}`,
	} {
		got, err := expandOne(t, arg, payload)
		if diff := cmp.Diff([]string{want}, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, arguments (-want +got):\n%s", arg, err, diff)
		}
	}
}

func TestExpandErrors(t *testing.T) {
	for _, c := range []struct{ arg, payload, want string }{
		{"{{a}", `{}`, "starts no placeholder"},
		{"{{ }}", `{}`, "starts no placeholder"},
		{"{{a}}", `{"c":1,"b":2}`, `cannot fill {{a}}: the payload has no such field, only {{b}}, {{c}}`},
		{"{{ab}}", `{"Ab":1,"aB":2}`, `any of the fields ["Ab" "aB"]`},
		{"{{a}}", `[1]`, "the payload `[1]` is not a JSON object"},
		{"{{a}}", `null`, "not a JSON object"},
		{"{{a}}", `{"a":"\u0000"}`, "NUL"},
		{"{{a}}", `{"a":{"$base64":"AA=="}}`, "NUL"},
		{"{{a}}", `{"a":null}`, "the value is null"},
		{"{{a}}", `{"a":"x","\u0061":"y"}`, "more than once"},
		{"{{a}}", `{"a":"caf\udce9"}`, "lone surrogate"},
		{"{{a}}", "{\"a\":\"caf\xe9\"}", "not UTF-8"},
	} {
		_, err := expandOne(t, c.arg, c.payload)
		wantError(t, err, c.want)
	}
}

func TestParseNeedsAProgram(t *testing.T) {
	_, err := Parse(nil, false)
	wantError(t, err, "no command")
	_, err = Parse([]string{"weir-no-such-program"}, false)
	wantError(t, err, `cannot run "weir-no-such-program"`)
	_, err = Parse([]string{"echo hello"}, false)
	wantError(t, err, "separate words")
}

func TestParseRefusesPlaceholdersInCode(t *testing.T) {
	for _, line := range []string{
		"{{x}}",
		"./bin/{{x}} a",
		"env A=b {{x}}",
		"sudo -u bob nice -n5 timeout --signal KILL 5 {{x}}",
		"sh -c {{x}}",
		"sh -c{{x}}",
		"/bin/bash -lc echo_{{x}} sh a",
		"dash -ec -- {{x}}",
		"bash -euo pipefail -c {{x}}",
		"bash --norc --rcfile f -c +x -O extglob {{x}}",
		"env -i A=b sudo -E timeout 5 zsh -c {{x}}",
		"docker run --rm alpine ksh -c {{x}}",
		"env -S {{x}}",
		"fish --command={{x}}",
		"fish -lc {{x}}",
		"su bob -c {{x}}",
		"flock lock -c {{x}}",
		`C:\Windows\CMD.EXE /d /C type {{x}}`,
		"pwsh -NoProfile -Command echo {{x}}",
		"pwsh -c {{x}}",
		"powershell echo {{x}}",
	} {
		t.Run(line, func(t *testing.T) {
			_, err := Parse(strings.Fields(line), false)
			wantError(t, err, "the placeholder in")
			wantError(t, err, `"$1"`)
		})
	}
}

func TestParseAllowsPlaceholdersInData(t *testing.T) {
	for _, line := range []string{
		"wc -c {{x}}",
		"sh -c script sh {{x}}",
		"bash -eo pipefail -c script {{x}}",
		"bash script.sh -c {{x}}",
		"sh -c {{.Name}}",
		"env A={{x}} ls -S {{x}}",
		"sudo -u {{x}} timeout {{x}} wc -c {{x}}",
		"flock {{x}} wc -c {{x}}",
		"fish -c script -- {{x}}",
		"powershell -File a.ps1 -c {{x}}",
		"pwsh a.ps1 {{x}}",
	} {
		// The program need not be installed: Parse looks for it after the checks.
		if _, err := Parse(strings.Fields(line), false); err != nil && !strings.HasPrefix(err.Error(), "cannot run") {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestBatchFileTakesNoPlaceholders(t *testing.T) {
	arg, err := parseArgument("{{x}}", braces)
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, checkBatchFile(`C:\node\npm.CMD`, []argument{arg}), "batch file")
}
