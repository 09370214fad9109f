package postgres

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/store/sqlfile"
)

// The functions and views of sql/ are those of today's format alone. In a schema they stand beside
// those of older formats, whose programs may still be running. So each gets its format at the end
// of its name: what the source calls weir.claim is weir.claim_v2 in format 2.

// sharedNames keep their names in every format, as do the functions of triggers. A migration
// replaces them in place, so that users' grants and views survive. They must serve the programs
// of older formats too. To give one more arguments, a migration must first rename it, as 002_public.sql does.
var sharedNames = []string{"enqueue", "enqueue_many", "enqueue_each", "jobs", "check_format"}

var (
	definition = regexp.MustCompile(`(?m)^CREATE OR REPLACE (\w+) weir\.(\w+)(\(\) RETURNS trigger)?`)
	reference  = regexp.MustCompile(`\bweir\.(\w+)(\(?)`)
)

var routineSource = sync.OnceValue(func() string { return strings.Join(sqlfile.Read(files, "sql/*.sql"), "\n") })

// ownObjects says whether each name that a format has to itself is a "VIEW" or a "ROUTINE".
var ownObjects = sync.OnceValue(func() map[string]string {
	objectTypes := map[string]string{}
	for _, match := range definition.FindAllStringSubmatch(routineSource(), -1) {
		keyword := match[1]
		name := match[2]
		isTrigger := match[3] != ""
		if isTrigger || slices.Contains(sharedNames, name) {
			continue
		}
		if keyword == "VIEW" {
			objectTypes[name] = "VIEW"
		} else {
			objectTypes[name] = "ROUTINE"
		}
	}
	return objectTypes
})

// versioned gives the functions and views in some SQL the names that they have in a format.
func versioned(sql string, format int) string {
	if format == 1 { // its names have no suffix
		return sql
	}
	return reference.ReplaceAllStringFunc(sql, func(text string) string {
		match := reference.FindStringSubmatch(text)
		name, parenthesis := match[1], match[2]
		// A function can have the name of a table or a type, but only it is followed by a parenthesis.
		objectType := ownObjects()[name]
		if objectType == "VIEW" || (objectType == "ROUTINE" && parenthesis != "") {
			return fmt.Sprintf("weir.%s_v%d%s", name, format, parenthesis)
		}
		return text
	})
}

// routines defines today's functions and views. It gives each that is not shared a comment,
// by which a later migration finds and drops it.
var routines = sync.OnceValue(func() string {
	var comments []string
	for name, objectType := range ownObjects() {
		comment := fmt.Sprintf("COMMENT ON %s weir.%s_v%d IS 'weir format %[3]d';", objectType, name, version())
		comments = append(comments, comment)
	}
	slices.Sort(comments)
	return versioned(routineSource(), version()) + "\n" + strings.Join(comments, "\n")
})
