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

// dgraphToken is the header in which Dgraph's clients send a token.
const dgraphToken = "X-Dgraph-AuthToken"

//go:embed admin.graphql
var adminSchema string

// A query can ask for many tasks, but not for so many that it holds up the store.
const (
	maxQuery          = 16 << 10
	maxSelections     = 2000
	maxVariables      = 5000 // values, at any depth
	maxQueryDepth     = 20
	maxParallelFields = 2
)

// invalidDgraphToken is Dgraph's answer to a wrong token, which its clients recognize.
const invalidDgraphToken = `{"errors":[{"message":"Invalid X-Dgraph-AuthToken",` +
	`"extensions":{"code":"ErrorUnauthorized"}}]}`

func (s *Server) adminRoutes() []route {
	schema := graphql.MustParseSchema(adminSchema, &resolver{s},
		graphql.UseStringDescriptions(),
		graphql.UseFieldResolvers(),
		graphql.Tracer(introspectionMeter{}),
		graphql.MaxDepth(maxQueryDepth),
		graphql.MaxQueryLength(maxQuery),
		graphql.MaxSelections(maxSelections),
		graphql.MaxParallelism(maxParallelFields),
	)
	get := route{
		public:     true, // The handler checks the token itself, so that it can refuse one as Dgraph does.
		tenants:    ownJobs,
		noDeadline: true,
		reads:      readsPage,
		serve:      func(c *call) error { return c.graphQL(schema) },
	}
	post := get
	get.pattern = "GET /admin"
	post.pattern = "POST /admin"
	post.maxBody = 2*s.config.Client.MaxPayload + smallBody
	return []route{get, post}
}

// graphQL identifies the caller, and only then reads the body and executes its operation.
func (c *call) graphQL(schema *graphql.Schema) error {
	if err := c.admitCaller(); err != nil {
		if c.caller == nil && c.r.Header.Get(dgraphToken) != "" && c.server.hasTokens() {
			return c.json(json.RawMessage(invalidDgraphToken))
		}
		return err
	}
	if err := c.prepare(); err != nil {
		return err
	}
	var op operation
	if err := op.read(c); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(c.ctx, callDeadline+time.Minute)
	defer cancel()
	c.ctx = ctx
	ctx, meter := withAnswerMeter(context.WithValue(ctx, callKey{}, c), op.Query)
	response := schema.Exec(ctx, op.Query, op.Name, op.Variables)
	if meter.exceeded() {
		return errAnswerTooLarge
	}
	return c.json(response)
}

// callKey is the key of the *call in a resolver's context.
type callKey struct{}

// operation is a GraphQL request.
type operation struct {
	Query     string         `json:"query"`
	Name      string         `json:"operationName"`
	Variables map[string]any `json:"variables"`
}

// read takes the operation from the request's query string or, for a POST, from its body.
func (op *operation) read(c *call) error {
	op.Query = c.query.Get("query")
	op.Name = c.query.Get("operationName")
	mediaType, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))

	var err error
	switch {
	case c.r.Method != http.MethodPost:
		err = decodeOperation([]byte(c.query.Get("variables")), &op.Variables)
	case mediaType == "application/graphql":
		op.Query = string(c.takeBody())
	default:
		err = decodeOperation(c.takeBody(), op)
	}
	if err != nil {
		return err
	}
	if countValues(op.Variables) > maxVariables { // Each value could add an error to the answer.
		return malformed("the variables have more than %d values", maxVariables)
	}
	return checkText([]byte(op.Query))
}

// decodeOperation decodes an operation or its variables from JSON, which may be empty.
func decodeOperation(text []byte, into any) error {
	if len(text) == 0 {
		return nil
	}
	if err := checkText(text); err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return malformed(`it is not JSON with a "query": %.200v`, err)
	}
	return nil
}

func countValues(v any) int {
	n := 1
	switch v := v.(type) {
	case map[string]any:
		for _, member := range v {
			n += countValues(member)
		}
	case []any:
		for _, element := range v {
			n += countValues(element)
		}
	}
	return n
}
