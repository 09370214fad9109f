package input

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

const (
	ann        = ` {"id":"1","name":"Ann"}`
	semicolons = "note columns are separated by ';'"
)

func TestCSVCells(t *testing.T) {
	play(t, CSV, []scenario{
		{"header order", Options{}, "z,a\n<1>, x ", []string{`2 {"z":"<1>","a":" x "}`}},
		{"quotes", Options{}, "a,b\r\n\"x,\"\"y\"\"\",\"1\r\n\r\n2\"\r\n5\" disk, \"q\" \r\n", []string{`2 {"a":"x,\"y\"","b":"1\n\n2"}`, `5 {"a":"5\" disk","b":"q"}`}},
		{"lone CR", Options{}, "id,name\r1,Ann\r", []string{"2" + ann}},
		{"blank rows", Options{}, "\n,\nid,name\n\n , \n1,Ann\n,,,\n", []string{"6" + ann}},
		{"typed with spaces", Options{}, "id, name\n1, Ann\n", []string{"2" + ann, "note dropped the spaces…"}},
		{"trailing delimiters", Options{}, "id,name,,\n1,Ann\n1,Ann,,,\n", []string{"2" + ann, "3" + ann}},
		{"ragged", Options{}, "id,name\n1\n1,Smith, John\n1,Ann", []string{
			"skip line 2: the row has 1 cell, but the header on line 1 has 2…",
			`skip line 3: column 3 holds " John", but has no name…`,
			"4" + ann,
		}},
		{"Latin-1 in a quoted cell", Options{}, "id,name\n2,\"\n\xE9\n\"\n1,Ann", []string{"skip line 3: byte 0xE9…", "5" + ann}},
		{"text after a quote", Options{}, "id,name\n2,\"a\"b\n1,Ann", []string{`skip line 2: in column 2, "b" follows the closing quote…`, "3" + ann}},
		{"text after a quote, then an open one", Options{}, "id,name\n\"a\"b,\"x\n1,y\"", []string{"stop line 2: in column 1…"}},
		{"unclosed quote", Options{}, "id,name\n1,Ann\n2,\"Bob\n3,Cy\n", []string{"2" + ann, "stop line 3: a quote is never closed…"}},
		{"stray quote", Options{}, "id,name\n2,\"Bob\n3,\"Cy\"\n", []string{"stop line 2: a quote stays open until the middle of a cell on line 3…"}},
		{"totals", Options{}, "id,name\nTotal:,1", []string{`2 {"id":"Total:","name":"1"}`, "note line 2 looks like a row of totals…"}},
	})
}

func TestCSVDelimiter(t *testing.T) {
	play(t, CSV, []scenario{
		{"tabs", Options{}, "a\tb, c\n\t1,5", []string{`2 {"a":"","b, c":"1,5"}`, `note columns are separated by '\t'`}},
		{"bars", Options{}, "id|name\n1|Ann", []string{"2" + ann, "note columns are separated by '|'"}},
		{"decimal commas", Options{}, "a;b\nx;1,5\ny;2,5", []string{`2 {"a":"x","b":"1,5"}`, `3 {"a":"y","b":"2,5"}`, semicolons}},
		{"quoted", Options{}, "\"id\";\"name\"\n\"1\";\"Ann\"", []string{"2" + ann, semicolons}},
		{"quoted below a title", Options{}, "Staff, March\n\"id\";\"name\"\n\"1\";\"Ann\"", []string{"3" + ann, semicolons, "note skipped 1 title…"}},
		{"another inside a long cell", Options{}, "a,b\n1,\"" + strings.Repeat("x;y\n", 2*sampleSize) + `"`, []string{`2 {"a":"1","b":"x;y\nx;y…`}},
		{"ambiguous", Options{}, "a;b, c\nx;1,5", []string{"stop line 1: columns could be separated by ',' or by ';'; say which in a first line such as sep=;"}},
		{"declared", Options{}, "sep=;\r\na;b, c\r\nx;1,5", []string{`3 {"a":"x","b, c":"1,5"}`, semicolons}},
		{"declared tab", Options{}, "sep=\t\nid\tname\n1\tAnn", []string{"3" + ann, "note columns…"}},
		{"one column", Options{}, "tags\na;b\nc", []string{`2 {"tags":"a;b"}`, `3 {"tags":"c"}`, `note read a single column, named "tags"`}},
	})
}

func TestCSVHeader(t *testing.T) {
	play(t, CSV, []scenario{
		{"alone", Options{}, "id,name\n", nil},
		{"spaces and case", Options{KeyField: "NAME"}, " id ,name\u00A0\n1,Ann", []string{"2" + ann + " Ann"}},
		{"no unique field", Options{KeyField: "id", UniqueField: "x"}, "id,name\n1,Ann", []string{`stop line 1: there is no field "x"; the fields are: "id", "name"`}},
		{"no key field", Options{KeyField: "x"}, "id,name\n1,Ann", []string{`stop line 1: there is no field "x"; the fields are: "id", "name"`}},
		{"duplicate", Options{}, "a,b,a \n1,2,3", []string{`stop line 1: columns 1 and 3 are both named "a"; rename one`}},
		{"empty columns", Options{}, ",id,,name\n,1,,Ann\n,2,x,Bob", []string{"2" + ann, `skip line 3: column 3 holds "x", but has no name…`}},
		{"index", Options{}, ",name\n0,Ann\n1,Bob", []string{`2 {"column1":"0","name":"Ann"}`, `3 {"column1":"1","name":"Bob"}`, "note the first column has no name…"}},
		{"missing", Options{}, "1,Ann\n2,Bob", []string{`stop line 1: "1", "Ann" looks like data, not a header…`}},
		{"numbers", Options{}, "a,2024\nx,1", []string{`2 {"a":"x","2024":"1"}`, "note took line 1 as the header, though it holds numbers…"}},
		{"repeated", Options{}, "id,name\n1,Ann\n\uFEFFid,name\n1,Ann", []string{"2" + ann, "4" + ann, "note skipped 1 repeat of the header"}},
		{"faulty", Options{}, "\"id\"x,name\na,b", []string{"stop line 1: in column 1…"}},
	})
}

func TestCSVTitle(t *testing.T) {
	const skipped = "note skipped 1 title line…"
	play(t, CSV, []scenario{
		{"two lines", Options{}, "Staff list\nMarch\n\nid,name\n1,Ann", []string{"5" + ann, "note skipped 2 title lines above the header on line 4"}},
		{"padded", Options{}, "Staff;\n;\nid;name\n1;Ann", []string{"4" + ann, semicolons, skipped}},
		{"one word above numbers", Options{}, "Staff\nid,name\n1,Ann", []string{"3" + ann, skipped}},
		{"with another delimiter", Options{}, "Staff, March\nid;name\n1;Ann", []string{"3" + ann, semicolons, skipped}},
		{"block set apart", Options{}, "Exported,today,\n,,\na,b,c\n1,2,3", []string{`4 {"a":"1","b":"2","c":"3"}`, skipped}},
		{"above sparse rows", Options{}, "Staff,\nid,name\n1,\n2,", []string{`3 {"id":"1","name":""}`, `4 {"id":"2","name":""}`, skipped}},
		{"or one column", Options{}, "name\nSmith, John\nDoe, Jane", []string{`stop line 1: "name" could be a title or the header of a single column…`}},
		{"or the start of one column", Options{}, "Full name\nAnn\nBob\nSmith, John\nDoe, Jane", []string{`stop line 1: "Full name" could be a title…`}},
		{"settled by the key field", Options{KeyField: "a"}, "Staff\na,b\nx,y", []string{`3 {"a":"x","b":"y"} x`, skipped}},
		{"above one column", Options{}, "Staff list\n\nname\nAnn", []string{`stop line 1: "Staff list" could be a title…`}},
		{"above one key column", Options{KeyField: "name"}, "Staff list\nname\nAnn", []string{`3 {"name":"Ann"} Ann`, skipped, "note read a single column…"}},
		{"comment above one column", Options{}, "# Staff\nname\nAnn", []string{`3 {"name":"Ann"}`, skipped, "note read a single column…"}},
	})
}

func TestCSVReadsBackWhatEncodingCSVWrites(t *testing.T) {
	cell := rapid.StringOf(rapid.RuneFrom([]rune("ab1é ,;|\t\"\n\\")))
	cells := rapid.SliceOfN(cell, 3, 3).Filter(func(c []string) bool { return row{cells: c}.width() > 0 })
	rapid.Check(t, func(t *rapid.T) {
		var file strings.Builder
		w := csv.NewWriter(&file)
		w.Comma = rapid.SampledFrom([]rune(delimiters)).Draw(t, "delimiter")
		w.UseCRLF = rapid.Bool().Draw(t, "crlf")
		rows := rapid.SliceOfN(cells, 0, 100).Draw(t, "rows")
		if err := w.WriteAll(append([][]string{{"X", "Y", "Z"}}, rows...)); err != nil {
			t.Fatal(err)
		}
		r, err := NewReader(strings.NewReader(file.String()), Options{Format: CSV})
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range rows {
			var got struct{ X, Y, Z string }
			rec, err := r.Next()
			if err == nil {
				err = json.Unmarshal(rec.Payload, &got)
			}
			if diff := cmp.Diff(want, []string{got.X, got.Y, got.Z}); err != nil || diff != "" {
				t.Fatalf("error %v, row (-want +got):\n%s", err, diff)
			}
		}
	})
}
