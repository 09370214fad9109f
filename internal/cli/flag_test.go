package cli

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for s, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "7d": 168 * time.Hour, "1.5d": 36 * time.Hour, "1d12h30m": 2190 * time.Minute,
	} {
		if got, err := parseDuration(s); got != want || err != nil {
			t.Errorf("parseDuration(%q) = %v, %v; want %v", s, got, err, want)
		}
	}
	for _, s := range []string{"", "5", "d", "1day", "1w", "-1d", "1.2.3d", "1.5.5d", "..5d", "999999999d"} {
		if got, err := parseDuration(s); err == nil {
			t.Errorf("parseDuration(%q) = %v, want an error", s, got)
		}
	}
}

func TestParseTime(t *testing.T) {
	for s, want := range map[string]time.Time{
		"2030-01-31 09:00":          time.Date(2030, 1, 31, 9, 0, 0, 0, time.Local),
		"2030-01-31 09:00:05":       time.Date(2030, 1, 31, 9, 0, 5, 0, time.Local),
		"2030-01-31T09:00:00+02:00": time.Date(2030, 1, 31, 7, 0, 0, 0, time.UTC),
	} {
		if got, err := parseTime(s); !got.Equal(want) || err != nil {
			t.Errorf("parseTime(%q) = %v, %v; want %v", s, got, err, want)
		}
	}
}
