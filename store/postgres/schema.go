package postgres

import (
	"embed"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/weir/weir/internal/sqlfile"
)

//go:embed statements.sql sql/*.sql migrations/*.sql
var files embed.FS

var (
	statements = sync.OnceValue(func() map[string]string { return sqlfile.Statements(files, "statements.sql") })

	// migrations takes the tables from each version of the format to the next.
	migrations = sync.OnceValue(func() []string { return sqlfile.Read(files, "migrations/*.sql") })

	// routines defines the functions and views, anew after every migration. So a
	// change to them needs a migration too, if only an empty one.
	routines = sync.OnceValue(func() string {
		return strings.ReplaceAll(strings.Join(sqlfile.Read(files, "sql/*.sql"), "\n"), "{version}", strconv.Itoa(version()))
	})
)

// version is that of the format which this program writes.
func version() int { return len(migrations()) }

// schema is the name of a store's schema. It needs no escaping.
type schema string

var qualifier = regexp.MustCompile(`\bweir\.([a-z%])`)

// rename moves SQL that is written for the schema weir into s.
func (s schema) rename(sql string) string {
	if s == "weir" {
		return sql
	}
	return qualifier.ReplaceAllString(sql, s.quoted()+".$1")
}

func (s schema) quoted() string { return `"` + string(s) + `"` }

func (s schema) statements() map[string]string {
	all := map[string]string{}
	for name, sql := range statements() {
		all[name] = s.rename(sql)
	}
	return all
}
