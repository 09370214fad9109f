package main

import (
	"context"
	"errors"
	"log"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/store/memory"
)

func TestAnImportGoesOnAndReportsOnce(t *testing.T) {
	file, err := os.ReadFile("people.csv")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	log.SetFlags(0)
	log.SetOutput(&out)
	defer log.SetOutput(os.Stderr)

	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // for the progress to stop
		db := memory.New()
		interrupted, stop := context.WithTimeout(t.Context(), 700*time.Millisecond)
		defer stop()
		if err := run(interrupted, db, file); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the first run returned %v", err)
		}
		for range 2 {
			if err := run(t.Context(), db, file); err != nil {
				t.Fatal(err)
			}
		}
	})

	const report = `Imported 23 of 25 rows.
failed: line 5: "dev at example.com" is not an email address
failed: line 19: "" is not an email address
`
	for part, want := range map[string]int{report: 1, "Imported": 1, "added before": 2, "22 of 25 rows are done": 1} {
		if got := strings.Count(out.String(), part); got != want {
			t.Errorf("the output has %q %d times, want %d:\n%s", part, got, want, &out)
		}
	}
}

func TestReadsWhatSpreadsheetsSave(t *testing.T) {
	const plain = "name,email\nLéa,lea@example.com\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, ",", "\t"))
	for file, line := range map[string]int{
		plain:                                   2,
		"\ufeff" + plain:                        2,
		utf16:                                   2,
		strings.ReplaceAll(plain, "\n", "\r\n"): 2,
		strings.ReplaceAll(plain, ",", ";"):     2,
		"Our people\n\n" + plain + ",\n":        4,
		"Email, Age, Name\nlea@example.com , 30, Léa": 2,
	} {
		got, err := readPeople([]byte(file))
		if want := []person{{line, "Léa", "lea@example.com"}}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v", file, got, err)
		}
	}
	for file, want := range map[string]string{
		"":                           "headings",
		"name,email\nL\xe9a,a@b.c\n": "UTF-8",
		"name,email\n\"Léa,a@b.c\n":  "line 2",
	} {
		if _, err := readPeople([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", file, err, want)
		}
	}
}
