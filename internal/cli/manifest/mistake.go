package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const maxMistakesShown = 50

type mistake struct {
	line int // 0 if it is the file's as a whole
	text string

	// These are set for an unknown word. The search for the nearest is slow, so it waits until the mistake is shown.
	word  string
	known []string
}

// Refuse records a mistake in a line of the file.
func (f *File) Refuse(line int, format string, args ...any) {
	f.mistakes = append(f.mistakes, mistake{line: line, text: fmt.Sprintf(format, args...)})
}

// refuseWord records that a word is none of the known ones.
func (f *File) refuseWord(line int, text, word string, known []string) {
	f.mistakes = append(f.mistakes, mistake{line: line, text: text, word: word, known: known})
}

// Err returns an error that lists the file's mistakes in order, or nil if it has none.
func (f *File) Err() error {
	if len(f.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(f.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	lines := []string{"the file is not valid, so nothing was changed:"}
	for _, m := range f.mistakes[:min(len(f.mistakes), maxMistakesShown)] {
		place := f.name
		if m.line > 0 {
			place = fmt.Sprintf("%s:%d", f.name, m.line)
		}
		lines = append(lines, place+": "+m.text+suggest(m.word, m.known))
	}
	if rest := len(f.mistakes) - maxMistakesShown; rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	return errors.New(strings.Join(lines, "\n"))
}

// synonyms maps words that other tools and weir's HTTP API use to those of the file.
var synonyms = map[string]string{
	"args":         "payload",
	"cron":         "schedules",
	"delay":        "in",
	"max-attempts": "attempts",
	"retries":      "attempts",
	"schedule":     "cron",
	"spec":         "cron",
	"time-zone":    "tz",
	"timezone":     "tz",
	"zone":         "tz",
}

// suggest returns the end of a message about an unknown word: the nearest known word, or else the first few.
func suggest(word string, known []string) string {
	const (
		maxWordLength = 300
		maxListed     = 30
	)
	if len(known) == 0 || len(word) > maxWordLength {
		return ""
	}
	word = strings.ReplaceAll(strings.ToLower(word), "_", "-")
	if synonym, ok := synonyms[word]; ok && slices.Contains(known, synonym) {
		return fmt.Sprintf("; did you mean %q?", synonym)
	}
	distance := func(other string) int { return levenshtein.ComputeDistance(word, strings.ToLower(other)) }
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(nearest) <= max(2, len(word)/3) {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return fmt.Sprintf("; there is %.300q", known[:min(len(known), maxListed)])
}
