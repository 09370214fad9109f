package server

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/store/valid"
)

// A queue, a key or a schedule can have any name, but not every name survives in a path. A proxy
// may decode %2F and merge slashes, and both proxies and browsers resolve "..". So the server
// accepts a bare slash in a name, and it also accepts any name in the query.

// nameInQuery stands in the path for a name that is given in the query.
const nameInQuery = "-"

// namedPaths are the paths that are followed by a name.
var namedPaths = []string{"/v1/queues/", "/v1/schedules/", "/v1/tenants/", "/v1/plans/", "/v1/limits/", "/v1/groups/"}

// nameWildcards are the wildcards of a route's pattern that stand for names.
var nameWildcards = []string{"queue", "key", "name"}

// nameParameters returns a parameter for each name in the route's path.
func (r *route) nameParameters() (all []parameter) {
	for _, name := range nameWildcards {
		if strings.Contains(r.pattern, "{"+name+"}") {
			all = append(all, param[string](name,
				"In place of the one in the path, which must then be -. This way any name gets through a proxy."))
		}
	}
	return all
}

// takeNamesFromQuery replaces the dashes in the path for which the query has names.
func (c *call) takeNamesFromQuery() error {
	for _, p := range c.route.nameParameters() {
		given := c.query[p.name]
		if given == nil {
			continue
		}
		if len(given) > 1 || c.r.PathValue(p.name) != nameInQuery {
			return valid.Errorf(p.name, "give it once: in the path, or in the query with - in the path")
		}
		c.r.SetPathValue(p.name, given[0])
	}
	return nil
}

// withSlashesEscaped escapes the slashes within the names in a request's path, so that the mux sees
// each name as one segment. It returns r itself if there are none.
func withSlashesEscaped(r *http.Request) *http.Request {
	isUnder := func(prefix string) bool { return strings.HasPrefix(r.URL.Path, prefix) }
	if !slices.ContainsFunc(namedPaths, isUnder) {
		return r
	}
	path := r.URL.EscapedPath()
	segments := strings.Split(path, "/")
	if len(segments) < 4 {
		return r
	}
	rest := segments[3:]
	if segments[2] == "queues" {
		rest = joinQueueAndKey(rest)
	} else {
		isOfEndings := segments[2] == "groups" && r.Method == http.MethodGet && rest[len(rest)-1] == "endings"
		rest = joinOneName(rest, r.Method == http.MethodPost || isOfEndings)
	}
	escaped := strings.Join(slices.Concat(segments[:3], rest), "/")
	if escaped == path {
		return r
	}

	changed := r.WithContext(r.Context())
	changed.URL = new(*r.URL)
	changed.URL.RawPath = escaped
	return changed
}

func joinName(segments []string) string { return strings.Join(segments, url.PathEscape("/")) }

// joinQueueAndKey regroups the segments after /v1/queues/.
func joinQueueAndKey(segments []string) []string {
	last := len(segments) - 1
	keysAt := 1 + slices.Index(segments[1:], "keys") // The first segment always belongs to the queue.
	switch {
	case keysAt > 0 && keysAt < last:
		return []string{joinName(segments[:keysAt]), "keys", joinName(segments[keysAt+1:])}
	case last > 0 && (segments[last] == "keys" || segments[last] == "default-key"):
		return []string{joinName(segments[:last]), segments[last]}
	default:
		return []string{joinName(segments)}
	}
}

// joinOneName regroups the segments after any other of namedPaths. With endsInVerb, the last is no part of the name.
func joinOneName(segments []string, endsInVerb bool) []string {
	last := len(segments) - 1
	if endsInVerb && last > 0 {
		return []string{joinName(segments[:last]), segments[last]}
	}
	return []string{joinName(segments)}
}

// mayBeMistyped reports whether the queue's name came with a bare slash. Unless there is such
// a queue, /v1/queues/mail/key/acme is more likely a wrong path than a new queue.
func (c *call) mayBeMistyped(queue string) bool {
	if !strings.Contains(queue, "/") || c.query.Has("queue") {
		return false
	}
	sent, _, _ := strings.Cut(c.r.RequestURI, "?")
	return strings.Contains(c.r.URL.RawPath, "%2F") && !strings.Contains(strings.ToUpper(sent), "%2F")
}
