package sqlite

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
)

//go:embed sql/*.sql migrations/*.sql
var files embed.FS

// readFiles returns the embedded files that match, in order of name.
func readFiles(pattern string) (texts []string) {
	paths, _ := fs.Glob(files, pattern) // neither call can fail on embedded files
	for _, path := range paths {
		data, _ := files.ReadFile(path)
		texts = append(texts, strings.ReplaceAll(string(data), "\r\n", "\n"))
	}
	return texts
}

var (
	commentPattern = regexp.MustCompile(`(?m)^--.*\n`)
	paramPattern   = regexp.MustCompile(`:[a-z_]+`)
)

// statements has the text of each statement in sql/, under the name that the
// line "-- name: " before it gives.
//
// Those that take a limit write it as +:limit. For a bare parameter there,
// SQLite plans the statement anew with every value.
var statements = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	for _, file := range readFiles("sql/*.sql") {
		for _, part := range strings.Split(file, "-- name: ")[1:] {
			name, text, _ := strings.Cut(part, "\n")
			all[name] = strings.TrimSuffix(strings.TrimSpace(commentPattern.ReplaceAllString(text, "")), ";")
		}
	}
	return all
})

// numberParams turns each :name into ?1, ?2 and so on, which every driver binds
// quickly, and returns the names in that order.
func numberParams(text string) (numbered string, names []string) {
	numbered = paramPattern.ReplaceAllStringFunc(text, func(param string) string {
		if !slices.Contains(names, param[1:]) {
			names = append(names, param[1:])
		}
		return fmt.Sprint("?", slices.Index(names, param[1:])+1)
	})
	return numbered, names
}
