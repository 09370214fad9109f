package webhook

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/relation"
	"github.com/weir/weir/internal/exactjson"
)

// maxListHeader bounds each header about a job's dependencies. Many servers refuse headers of more than 8 KiB in all.
const maxListHeader = 3 << 10

// addRelations adds the headers that say how a job is tied to others.
func addRelations(ctx context.Context, h http.Header, run *weir.Run) error {
	for _, fact := range relation.Facts(run) {
		if fact.Value != "" {
			h.Set("Weir-"+fact.Name, url.PathEscape(fact.Value))
		}
	}

	endings, err := run.Dependencies(ctx)
	if err != nil {
		return fmt.Errorf("read the results of the jobs that it waited for: %w", err)
	}
	if len(endings) == 0 {
		return nil
	}
	encoded, err := exactjson.Marshal(endings)
	if err != nil {
		return err
	}
	h.Set("Weir-After", unlessTooLarge(relation.IDs(endings)))
	h.Set("Weir-After-Endings", unlessTooLarge(url.PathEscape(string(encoded))))
	return nil
}

// unlessTooLarge replaces a long value with a word that is neither a list of ids nor JSON.
func unlessTooLarge(value string) string {
	if len(value) > maxListHeader {
		return "too-large"
	}
	return value
}
