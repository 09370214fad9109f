package compat

import (
	"fmt"
	"testing"
)

// Contains compares two decoded JSON values, and ends the test unless got has everything that want has.
// The objects in got may have additional fields.
func Contains(t *testing.T, got, want any) {
	t.Helper()
	contains(t, "", got, want)
}

func contains(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for name := range want {
			contains(t, path+"/"+name, object[name], want[name])
		}
	case []any:
		array, _ := got.([]any)
		if len(array) != len(want) {
			t.Fatalf("%s has %d elements, want %d", path, len(array), len(want))
		}
		for i := range want {
			contains(t, fmt.Sprint(path, "/", i), array[i], want[i])
		}
	default:
		if got != want {
			t.Fatalf("%s is %v, want %v", path, got, want)
		}
	}
}

// SharingTime changes a decoded JSON value so that every queue in it shares time, and returns it. That is the one
// setting which an upgrade from format 1 changes on purpose: format 1 did not record whether "jobs" had been chosen.
func SharingTime[T any](value T) T {
	switch value := any(value).(type) {
	case map[string]any:
		for name, field := range value {
			if name == "share" {
				value[name] = "time"
			}
			SharingTime(field)
		}
	case []any:
		for _, element := range value {
			SharingTime(element)
		}
	}
	return value
}
