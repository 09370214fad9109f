package input

import "testing"

func TestJSONL(t *testing.T) {
	play(t, JSONL, []scenario{
		{"bytes are kept", Options{}, " {\"b\": 1.0, \"a\":\"\\u003c<\"} \n\n[1]", []string{`1 {"b": 1.0, "a":"\u003c<"}`, "3 [1]"}},
		{"bad line", Options{}, "{\"a\":NaN}\n1", []string{"skip line 1: invalid JSON near `{\"a\":NaN}`: invalid character 'N'…", "2 1"}},
		{"two values on a line", Options{}, "{}{}", []string{"skip line 1: invalid JSON…"}},
		{"indented JSON", Options{}, "[\n{}\n]", []string{"stop line 1: the JSON value does not end on this line; if values span lines, pass --format json"}},
		{"Latin-1", Options{}, "\"\xE9\"\n1", []string{"skip line 1: byte 0xE9…", "2 1"}},
	})
}

func TestJSON(t *testing.T) {
	play(t, JSON, []scenario{
		{"array", Options{}, "[1,\"]\\\"\" ,\n[2, 3],\n\n{\"a\":\n{}},null]\n", []string{"1 1", `1 "]\""`, "2 [2, 3]", "4 {\"a\":\n{}}", "5 null"}},
		{"empty array", Options{}, " [ ] ", nil},
		{"values", Options{}, "{}{\"a\":1}\n[1] 2\"x\"3", []string{"1 {}", `1 {"a":1}`, "2 [1]", "2 2", `2 "x"`, "2 3"}},
		{"fault inside a value", Options{}, "[\n{\"a\":1,\n\"b\":x}]", []string{"stop line 3: invalid JSON…"}},
		{"Latin-1", Options{}, "[[\n\"\xE9\"],1]", []string{"skip line 2: byte 0xE9…", "2 1"}},
		{"cut in a value", Options{}, `[{"a":"x`, []string{"stop line 1: invalid JSON near `{\"a\":\"x`: unexpected end…"}},
		{"cut between values", Options{}, "[{},\n", []string{"1 {}", "stop line 2: the input ends before the array's closing ]…"}},
		{"missing comma", Options{}, "[{}\n{}]", []string{"1 {}", "stop line 2: invalid JSON: found '{' where a comma…"}},
		{"trailing comma", Options{}, "[{},]", []string{"1 {}", "stop line 1: invalid JSON: a comma comes before…"}},
		{"leading comma", Options{}, "[,1]", []string{"stop line 1: invalid JSON…"}},
		{"second array", Options{}, "[{}]\n[{}]", []string{"1 {}", "stop line 2: more follows the array of records…"}},
		{"limit is on each element", Options{MaxBytes: 3}, "[123,456,7890]", []string{"1 123", "1 456", "stop line 1: the value is larger…"}},
	})
}
