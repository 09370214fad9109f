package server

import (
	"cmp"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/api/problem"
)

// Package huma builds the OpenAPI document from the routes and their types. It does not serve
// requests, because it would parse each payload twice, refuse numbers that are too large for
// a float64, and echo a refused body.

func documentRoute(routes []route) route {
	document := sync.OnceValues(func() ([]byte, error) { return marshal(documentOf(routes)) })
	return route{pattern: "GET /openapi.json", public: true, serve: func(c *call) error {
		body, err := document()
		if err != nil {
			return err
		}
		return c.send("application/json", body)
	}}
}

func documentOf(routes []route) *huma.OpenAPI {
	schemas := newRegistry()
	doc := &huma.OpenAPI{
		OpenAPI:  "3.1.0",
		Servers:  []*huma.Server{{URL: "."}},
		Security: []map[string][]string{{"token": {}}, {}}, // The empty entry makes the token optional.
		Info: &huma.Info{
			Title:       "weir",
			Version:     "1",
			Description: "Ids are strings, times are RFC 3339, and durations are seconds. Answers may gain fields.",
		},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	for i := range routes {
		if routes[i].id != "" {
			doc.AddOperation(routes[i].operation(schemas))
		}
	}
	for _, s := range schemas.Map() {
		adjustSchema(s)
	}
	return doc
}

var wildcard = regexp.MustCompile(`{(\w+)}`)

func (r *route) operation(schemas huma.Registry) *huma.Operation {
	content := func(mediaType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: schemas.Schema(t, true, "")}}
	}
	status := cmp.Or(r.status, http.StatusOK)
	success := &huma.Response{Description: http.StatusText(status)}
	failure := &huma.Response{
		Description: "A problem",
		Content:     content(problem.ContentType, reflect.TypeFor[problem.Problem]()),
	}
	op := &huma.Operation{
		OperationID: r.id,
		Summary:     r.summary,
		Responses:   map[string]*huma.Response{strconv.Itoa(status): success, "default": failure},
	}
	op.Method, op.Path, _ = strings.Cut(r.pattern, " ")
	if r.role != "" {
		op.Description = "It takes the role " + string(r.role) + "."
	}
	if !r.public {
		op.Description = strings.TrimSpace(op.Description + " " + r.tenants.describe())
	}

	switch {
	case r.out == nil:
		success.Content = content("text/event-stream", reflect.TypeFor[string]())
	case r.out != reflect.TypeFor[none]():
		success.Content = content("application/json", r.out)
	}
	if r.out == reflect.TypeFor[submitted]() {
		op.Responses["200"] = &huma.Response{Description: "It was skipped", Content: success.Content}
	}
	if r.in != nil && r.in != reflect.TypeFor[none]() {
		op.RequestBody = &huma.RequestBody{Required: true, Content: content("application/json", r.in)}
	}
	op.Parameters = r.documentParameters(schemas)
	return op
}

// documentParameters describes the parameters in the route's path, query and headers.
func (r *route) documentParameters(schemas huma.Registry) []*huma.Param {
	var all []*huma.Param
	for _, match := range wildcard.FindAllStringSubmatch(r.pattern, -1) {
		all = append(all, &huma.Param{
			Name:     match[1],
			In:       "path",
			Required: true,
			Schema:   &huma.Schema{Type: huma.TypeString},
		})
	}
	for _, p := range slices.Concat(r.query, r.nameParameters()) {
		all = append(all, &huma.Param{
			Name:        p.name,
			In:          "query",
			Description: p.description,
			Schema:      schemas.Schema(p.kind, true, ""),
		})
	}
	if r.out == reflect.TypeFor[submitted]() || r.out == reflect.TypeFor[receipts]() {
		all = append(all, &huma.Param{
			Name:        idempotencyHeader,
			In:          "header",
			Description: "For 24 hours, the same request with this key adds nothing.",
			Schema:      &huma.Schema{Type: huma.TypeString},
		})
	}
	return all
}
