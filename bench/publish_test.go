package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPublishingKeepsRowsThatWereNotMeasured(t *testing.T) {
	const begin, end = "Intro\n<!-- bench: s -->\n", "<!-- end of bench -->\nNotes\n"
	path := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(path, []byte(begin+"- old\n\n| a | 1 |\n| c | 1 |\n"+end), 0o644); err != nil {
		t.Fatal(err)
	}
	err := publish(path, "s", "- new\n\n| a | 2 |\n| b | 2 |\n")
	if page, _ := os.ReadFile(path); err != nil || string(page) != begin+"- new\n\n| a | 2 |\n| b | 2 |\n| c | 1 |\n"+end {
		t.Errorf("got %v and\n%s", err, page)
	}
	if publish(path, "another", "") == nil {
		t.Error("a page with no place for it was accepted")
	}
}

func TestTheChartHasABarForEachSystem(t *testing.T) {
	r := result{store: "a store"}
	for _, title := range charted {
		if r.chartable() != nil {
			t.Fatal("it would be drawn with rows missing")
		}
		ours := &trial{name: title, system: &system{name: "weir"}, rounds: []figures{{rate: 1000}, {rate: 2000}, {rate: 4000}}}
		r.rows = append(r.rows, rateRow(ours, []*trial{{system: &system{name: "R&D"}, rounds: []figures{{rate: 400}}}}))
	}
	var svg strings.Builder
	writeChart(&svg, []result{r})
	var drawn struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(svg.String()), &drawn); err != nil || len(drawn.Bars) != 9 || drawn.Bars[1].Width != "65.0" || drawn.Bars[2].Width != "13.0" {
		t.Errorf("got %v and\n%s", err, &svg)
	}
}
