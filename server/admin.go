package server

import (
	"context"
	_ "embed"
	"encoding/json"
	"mime"
	"net/http"
	"time"

	"github.com/graph-gophers/graphql-go"
)

// dgraphToken is where Dgraph's clients put a token.
const dgraphToken = "X-Dgraph-AuthToken"

//go:embed admin.graphql
var adminSchema string

// A query can ask for many tasks, but not for so many that it holds up the store.
const maxQuery = 16 << 10

func (s *Server) adminRoutes() []route {
	schema := graphql.MustParseSchema(adminSchema, &resolver{s},
		graphql.UseStringDescriptions(), graphql.UseFieldResolvers(), graphql.MaxDepth(20), graphql.MaxQueryLength(maxQuery))
	serve := func(c *call) (err error) {
		if c.caller, err = s.identify(c.r); err != nil && c.r.Header.Get(dgraphToken) != "" && len(s.callers) > 0 {
			return c.json(json.RawMessage(`{"errors":[{"message":"Invalid X-Dgraph-AuthToken","extensions":{"code":"ErrorUnauthorized"}}]}`))
		} else if err != nil {
			return err
		}
		var op operation
		if err := op.read(c); err != nil {
			return err
		}
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, callDeadline+time.Minute)
		defer cancel()
		return c.json(schema.Exec(context.WithValue(c.ctx, callKey{}, c), op.Query, op.Name, op.Variables))
	}
	// It finds its caller itself, to refuse a token in Dgraph's way, and only then reads the body.
	r := route{public: true, endless: true, serve: serve}
	get, post := r, r
	get.pattern, post.pattern = "GET /admin", "POST /admin"
	return []route{get, post}
}

// callKey is that of the *call in a resolver's context.
type callKey struct{}

type operation struct {
	Query     string         `json:"query"`
	Name      string         `json:"operationName"`
	Variables map[string]any `json:"variables"`
}

func (op *operation) read(c *call) error {
	body, into := []byte(c.query.Get("variables")), any(&op.Variables)
	if op.Query, op.Name = c.query.Get("query"), c.query.Get("operationName"); c.r.Method == http.MethodPost {
		var err error
		if body, err = c.read(2*c.server.config.Client.MaxPayload + smallBody); err != nil {
			return err
		}
		if mediaType, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); mediaType == "application/graphql" {
			op.Query, body = string(body), nil
		}
		into = op
	}
	if len(body) > 0 {
		if err := checkText(body); err != nil {
			return err
		}
		if err := json.Unmarshal(body, into); err != nil {
			return malformed(`it is not JSON with a "query": %.200v`, err)
		}
	}
	return checkText([]byte(op.Query))
}
