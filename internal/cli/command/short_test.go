package command

import (
	"os"
	"strings"
	"testing"
)

func TestShortPlaceholders(t *testing.T) {
	for _, c := range []struct{ args, payload, want string }{
		{"{} {.} {/} {//} {/.}", `{"line":"a.d/b.tar.gz"}`, "a.d/b.tar.gz a.d/b.tar b.tar.gz a.d b.tar"},
		{"{.} {/} {//} {/.}", `{"line":"a.d/b"}`, "a.d/b b a.d b"},
		{"{.} {/} {//} {/.}", `{"line":"./.rc"}`, "./.rc .rc . .rc"},
		{"{.} {/} {//}", `{"line":"a//b/"}`, "a//b/ b a"},
		{"{.} {/} {//}", `{"line":".."}`, ".. .. ."},
		{"{/} {//}", `{"line":"/a"}`, "a /"},
		{"{/} {//}", `{"line":"/"}`, "/ /"},
		{"out/{/.}.png {{line}}", `{"line":"{}/{.}.svg"}`, "out/{.}.png {}/{.}.svg"},
		{"{}", `{"line":{"$base64":"Y2Fm6Q=="}}`, "caf\xe9"},
		{"{.}", `"a.b"`, "a"},
		{"{} {{n}}", `{"line":"a","n":1}`, `{"line":"a","n":1} 1`},
		{"-n", `{"line":"a"}`, "-n a"},
		{"-n", `7`, "-n 7"},
		{"-n", `{"a":1}`, "-n"},
	} {
		template, err := ParseShort(append([]string{os.Args[0]}, strings.Fields(c.args)...), false, false)
		if err != nil {
			t.Fatal(err)
		}
		argv, err := template.expand([]byte(c.payload))
		if err != nil || strings.Join(argv[1:], " ") != c.want {
			t.Errorf("%s with %s gave %q (%v), want %q", c.args, c.payload, argv, err, c.want)
		}
	}
}

func TestARecordIsNeverRunAsCode(t *testing.T) {
	for _, line := range []string{"{}", "./{/}", "env {}", "sh -c {}", "sh -c x={.}", "env", "sh -c", "timeout 5"} {
		if _, err := ParseShort(strings.Fields(line), false, false); err == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}
