package main

import (
	"os"
	"testing"
)

func TestGreets(t *testing.T) {
	t.Chdir(t.TempDir())
	out, err := os.Create("stdout")
	if err != nil {
		t.Fatal(err)
	}
	stdout := os.Stdout
	os.Stdout = out
	err = run(t.Context())
	os.Stdout = stdout
	out.Close()

	if got, _ := os.ReadFile("stdout"); err != nil || string(got) != "hello, world\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
