package weir_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readAll(patterns ...string) map[string]string {
	texts := map[string]string{}
	for _, pattern := range patterns {
		for _, path := range must(filepath.Glob(pattern)) {
			texts[path] = string(must(os.ReadFile(path)))
		}
	}
	return texts
}

func TestCodeInTheDocsIsTested(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	tested := squeeze(strings.Join(slices.Collect(maps.Values(readAll("example*_test.go", "examples/*/*.go"))), "\n"))
	blocks := 0
	for path, doc := range readAll("README.md", "docs/*.md") {
		for _, block := range regexp.MustCompile("(?s)```go\\s(.*?)```").FindAllStringSubmatch(doc, -1) {
			blocks++
			if !strings.Contains(tested, squeeze(block[1])) {
				t.Errorf("%s has code that is in no example:\n%s", path, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("found no code in the docs")
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for path, doc := range readAll("README.md", "docs/*.md") {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)[#)]`).FindAllStringSubmatch(doc, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
