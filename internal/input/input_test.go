package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// transcript reads all of r, giving a line for each record ("LINE PAYLOAD KEY"),
// for each error ("skip" if resumable, else "stop") and for each note.
func transcript(r io.Reader, opts Options) []string {
	reader, err := NewReader(r, opts)
	if err != nil {
		return []string{"stop " + err.Error()}
	}
	var lines []string
	for {
		rec, err := reader.Next()
		if err == nil {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%d %s %s", rec.Line, rec.Payload, rec.Key)))
			continue
		}
		if bad, ok := errors.AsType[*RecordError](err); ok && bad.Resumable {
			lines = append(lines, "skip "+err.Error())
			continue
		}
		if !errors.Is(err, io.EOF) {
			lines = append(lines, "stop "+err.Error())
		}
		for _, note := range reader.Notes() {
			lines = append(lines, "note "+note)
		}
		return lines
	}
}

// A scenario is an input and its transcript, in which a line that ends in "…"
// stands for any that starts so.
type scenario struct {
	name string
	opts Options
	in   string
	want []string
}

// play reads each input at once and byte by byte, which must come to the same.
func play(t *testing.T, format Format, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			if format != "" {
				s.opts.Format = format
			}
			expect(t, transcript(strings.NewReader(s.in), s.opts), s.want)
			expect(t, transcript(iotest.OneByteReader(strings.NewReader(s.in)), s.opts), s.want)
		})
	}
}

func expect(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if start, ok := strings.CutSuffix(want[i], "…"); ok && strings.HasPrefix(got[i], start) {
			got[i] = want[i]
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("transcript (-want +got):\n%s", diff)
	}
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, s string) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(s)
	return encoded
}

// samples hold the same two records, on the lines given.
var samples = []struct {
	format Format
	text   string
	first  int
}{
	{JSONL, "{\"line\":\"Zoë\"}\n{\"line\":\"<😀>\"}\n", 1},
	{JSON, "[{\"line\":\"Zoë\"},\n{\"line\":\"<😀>\"}]\n", 1},
	{CSV, "line,\nZoë,\n<😀>,\n", 2},
	{Lines, "Zoë\n<😀>\n", 1},
}

func TestWaysOfSaving(t *testing.T) {
	for _, s := range samples {
		t.Run(string(s.format), func(t *testing.T) {
			want := []string{
				fmt.Sprintf(`%d {"line":"Zoë"} Zoë`, s.first),
				fmt.Sprintf(`%d {"line":"<😀>"} <😀>`, s.first+1),
			}
			if s.format == CSV {
				want = append(want, `note read a single column, named "line"`)
			}
			opts := Options{KeyField: "Line"}
			crlf := strings.ReplaceAll(s.text, "\n", "\r\n")
			nul := []string{"stop line 1: found a NUL byte…"}
			play(t, s.format, []scenario{
				{"plain", opts, s.text, want},
				{"no final newline", opts, strings.TrimSpace(s.text), want},
				{"blank lines at the end", opts, s.text + "\n \n", want},
				{"CRLF", opts, crlf, want},
				{"BOM", opts, "\uFEFF" + s.text, want},
				{"UTF-16LE", opts, utf16(unicode.LittleEndian, unicode.UseBOM, crlf), want},
				{"UTF-16BE", opts, utf16(unicode.BigEndian, unicode.UseBOM, crlf), want},
				{"UTF-16LE without BOM", opts, utf16(unicode.LittleEndian, unicode.IgnoreBOM, crlf), nul},
				{"UTF-16BE without BOM", opts, utf16(unicode.BigEndian, unicode.IgnoreBOM, crlf), nul},
				{"empty", opts, "", nil},
			})
		})
	}
}

func TestFormatChoice(t *testing.T) {
	unclear := []string{"stop cannot tell the format of the input; pass --format jsonl, json, csv or lines"}
	play(t, "", []scenario{
		{"extension in any case", Options{Name: "A.CSV"}, "a,b\nx,y", []string{`2 {"a":"x","b":"y"}`}},
		{"option over extension", Options{Name: "a.csv", Format: Lines}, "a,b", []string{`1 {"line":"a,b"}`}},
		{"unknown", Options{Format: "xml"}, "", []string{`stop unknown format "xml"; pass --format…`}},
		{"array of objects", Options{}, "\n[ {} ]", []string{"2 {}"}},
		{"indented object", Options{}, "{\n \"a\": 1\n}", []string{"1 {\n \"a\": 1\n}"}},
		{"object a line", Options{}, "{\"a\":1}\n{x\n{}", []string{`1 {"a":1}`, "skip line 2: invalid JSON…", "3 {}"}},
		{"nothing", Options{}, " \n", nil},
		{"table or lines", Options{Name: "a.txt"}, "a,b\n1,2\n", unclear},
		{"one record or two", Options{}, "[1,2]\n", unclear},
		{"UTF-16 without BOM", Options{}, "{\x00}\x00", unclear},
		{"log lines", Options{}, "[INFO] started\n", unclear},
	})
	if _, err := NewReader(strings.NewReader("a"), Options{}); !errors.Is(err, ErrFormat) {
		t.Errorf("error = %v, want ErrFormat", err)
	}
}

func TestLines(t *testing.T) {
	play(t, Lines, []scenario{
		{"lone CR", Options{}, "a\r\rb\r", []string{`1 {"line":"a"}`, `3 {"line":"b"}`}},
		{"escapes", Options{}, "\"a\"\t\\&", []string{`1 {"line":"\"a\"\t\\&"}`}},
		{"spaces", Options{}, " a \n", []string{`1 {"line":" a "}`, "note kept the spaces at the end of 1 line"}},
		{"joined files", Options{}, "\uFEFFa\n\uFEFFb", []string{`1 {"line":"a"}`, `2 {"line":"b"}`}},
		{"Latin-1", Options{}, "Zo\xEB\nb", []string{"skip line 1: byte 0xEB is not valid UTF-8…", `2 {"line":"b"}`}},
		{"Latin-1 after a BOM", Options{}, "\uFEFFZo\xEB", []string{"skip line 1: byte 0xEB…"}},
		{"long line", Options{MaxBytes: 12}, strings.Repeat("x", 99) + "\r\nb", []string{"skip line 1: the line is larger…", `2 {"line":"b"}`}},
		{"limit is on the payload", Options{MaxBytes: 12}, "a\nab", []string{`1 {"line":"a"}`, "skip line 2: the record is larger than the payload limit of 12 bytes…"}},
		{"key field", Options{KeyField: "id"}, "a", []string{`stop format lines: there is no field "id"; the fields are: "line"`}},
	})
}

func TestKeys(t *testing.T) {
	key := Options{KeyField: "id"}
	play(t, JSONL, []scenario{
		{"escaped", key, `{"\u0069d":"a\u00e9"}`, []string{`1 {"\u0069d":"a\u00e9"} aé`}},
		{"number as written", key, `{ "id" : -12345678901234567890.0 }`, []string{`1 { "id" : -12345678901234567890.0 } -12345678901234567890.0`}},
		{"top level only", key, `{"a":{"id":"}"},"id":2}`, []string{`1 {"a":{"id":"}"},"id":2} 2`}},
		{"exact name wins", key, `{"ID":1,"id":2,"Id":3}`, []string{`1 {"ID":1,"id":2,"Id":3} 2`}},
		{"ambiguous", key, `{"ID":1,"x":0,"Id":3}`, []string{`skip line 1: field "id" could be any of "ID", "Id"; spell one exactly`}},
		{"twice", key, `{"id":1,"id":2}`, []string{`skip line 1: field "id" appears 2 times; keep one`}},
		{"missing", key, `{"a":1,"b":2}`, []string{`skip line 1: there is no field "id"; the fields are: "a", "b"`}},
		{"null", key, `{"id":null}`, []string{`skip line 1: field "id" holds null; it must hold a string or a number`}},
		{"no object", key, `[1]`, []string{`skip line 1: the record [1] is not an object…`}},
	})
}

// endless repeats a text, and fails once it has given far more than a payload.
type endless struct {
	text  string
	given int
}

func (e *endless) Read(b []byte) (int, error) {
	if e.given > 4*defaultMaxBytes {
		return 0, errors.New("read too far")
	}
	for i := range b {
		b[i] = e.text[(e.given+i)%len(e.text)]
	}
	e.given += len(b)
	return len(b), nil
}

func TestEndlessRecordIsRefusedEarly(t *testing.T) {
	for _, c := range []struct {
		format              Format
		start, filler, want string
	}{
		{Lines, "", "x", "line 1: the line is larger"},
		{JSONL, `"`, "x", "line 1: the line is larger"},
		{JSON, "[\n{", "\n", "line 2: the value is larger"},
		{CSV, "", "x", "line 1: the row is larger"},
		{CSV, "a,b\n1,\"x\n", "2,y\n", "line 2: a quote is still open"},
		{CSV, "a,b\n1,\"x\n", "\n", "line 2: a quote is still open"},
	} {
		r, err := NewReader(io.MultiReader(strings.NewReader(c.start), &endless{text: c.filler}), Options{Format: c.format})
		if err == nil {
			_, err = r.Next()
		}
		if err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s %q: error = %v, want %q", c.format, c.start, err, c.want)
		}
	}
}

func TestReadErrorIsFinalAndYieldsNoPartialRecord(t *testing.T) {
	broken := errors.New("disk on fire")
	for _, format := range []Format{JSONL, JSON, CSV, Lines} {
		r, err := NewReader(io.MultiReader(strings.NewReader("1234"), iotest.ErrReader(broken)), Options{Format: format})
		if err == nil {
			_, _ = r.Next()
			_, err = r.Next()
		}
		if !errors.Is(err, broken) {
			t.Errorf("%q: error = %v, want %v", format, err, broken)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, s := range samples {
		f.Add(s.text, "line")
	}
	f.Add("sep=;\nTitle;;\n\n;a;B\n0;\"x\n\"\"\";2\n", "b")
	f.Add("# c\nname\nSmith, John\nDoe, Jane\n", "")
	f.Add("\xFF\xFEa\x00\r\x00", "")
	f.Add(`{"a":[{"b":"\""}],"k":1e3} 12 "x"null`, "K")
	f.Fuzz(func(t *testing.T, in, keyField string) {
		for _, format := range []Format{JSONL, JSON, CSV, Lines, ""} {
			opts := Options{Format: format, KeyField: keyField, MaxBytes: 100}
			r, err := NewReader(strings.NewReader(in), opts)
			for calls, last := 0, 1; err == nil; calls++ {
				if calls > len(in) {
					t.Fatalf("%q: more records than bytes", format)
				}
				var rec Record
				if rec, err = r.Next(); err != nil {
					if bad, ok := errors.AsType[*RecordError](err); ok && bad.Resumable {
						err = nil
					}
					continue
				}
				if !json.Valid(rec.Payload) || !utf8.Valid(rec.Payload) || len(rec.Payload) > opts.MaxBytes || rec.Line < last {
					t.Fatalf("%q: after line %d, got %q on line %d", format, last, rec.Payload, rec.Line)
				}
				last = rec.Line
			}
		}
	})
}

func BenchmarkReader(b *testing.B) {
	const object = `{"id":12345,"tenant":"acme","path":"/usr/local/go/src/fmt/print.go"}`
	for _, c := range []struct {
		format           Format
		start, each, key string
	}{
		{JSONL, "", object + "\n", "tenant"},
		{JSON, "[", object + ",\n", "tenant"},
		{CSV, "id,tenant,path\n", "12345,acme,/usr/local/go/src/fmt/print.go\n", "tenant"},
		{Lines, "", "/usr/local/go/src/fmt/print.go\n", ""},
	} {
		b.Run(string(c.format), func(b *testing.B) {
			in := strings.NewReader(c.start + strings.Repeat(c.each, b.N))
			b.ReportAllocs()
			b.ResetTimer()
			r, err := NewReader(in, Options{Format: c.format, KeyField: c.key})
			for i := 0; i < b.N && err == nil; i++ {
				_, err = r.Next()
			}
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
