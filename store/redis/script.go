package redis

import (
	"embed"
	"path"
	"regexp"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"
)

// version is that of the format which this program writes. Each partition keeps
// its own, and a script refuses one that is newer.
const version = 1

//go:embed lua
var files embed.FS

type script struct{ text, hash string }

// scripts has the files of lua/ by name, each with the files of lua/lib/ that it includes.
var scripts = sync.OnceValue(func() map[string]script {
	all := map[string]script{}
	entries, _ := files.ReadDir("lua") // it is embedded
	for _, entry := range entries {
		if name, isScript := strings.CutSuffix(entry.Name(), ".lua"); isScript {
			text := expand(name, map[string]bool{})
			all[name] = script{text, goredis.NewScript(text).Hash()}
		}
	}
	return all
})

var (
	include  = regexp.MustCompile(`(?m)^--#include (\w+)$`)
	onDemand = regexp.MustCompile(`(?ms)^--#on_demand (\w+)$(.*)`) // see lua/lib/demand.lua
)

// expand returns a file with each include that is not yet among seen in its place.
func expand(name string, seen map[string]bool) string {
	if seen[name] {
		return ""
	}
	seen[name] = true
	text, err := files.ReadFile(path.Join("lua", name+".lua"))
	if err != nil {
		panic(err)
	}
	lua := onDemand.ReplaceAllString(strings.ReplaceAll(string(text), "\r", ""), "--#include demand\non_demand($1, function()${2}end)\n")
	return include.ReplaceAllStringFunc(lua, func(line string) string {
		return expand("lib/"+include.FindStringSubmatch(line)[1], seen)
	})
}
