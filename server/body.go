package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/store/valid"
)

// maxDepth limits the nesting of a body. It allows for the objects and arrays around a payload or a result.
const maxDepth = valid.MaxDepth + 8

var errMoreAfterValue = malformed("the body has more after its JSON value")

func malformed(format string, args ...any) error {
	p := problem.New(http.StatusBadRequest, "malformed", format, args...)
	p.Field = "body"
	return p
}

// exemptFromDepthLimit is a body that is not checked for depth or for valid UTF-8. A fault in one
// job's result must not make the server refuse the outcomes of the others.
type exemptFromDepthLimit interface{ exemptFromDepthLimit() }

// decode decodes the call's body, which is then forgotten.
func (c *call) decode(into any) error {
	body := c.takeBody()
	if _, exempt := into.(exemptFromDepthLimit); exempt {
		// Pruning makes a value shallow enough for the decoder, and leaves it too deep to be accepted as a result.
		body = valid.Prune(body, maxDepth)
	} else if err := checkText(body); err != nil {
		return err
	}
	if list, ok := into.(jobLister); ok {
		return decodeJobList(body, list)
	}
	return decodeStrictly(body, into)
}

func checkText(body []byte) error {
	if !utf8.Valid(body) {
		return malformed("the body is not valid UTF-8")
	}
	if valid.DeeperThan(body, maxDepth) {
		return malformed("the body is nested too deep; a payload may be nested %d deep", valid.MaxDepth)
	}
	return nil
}

// decoder is a JSON decoder that is reused for small bodies, since making one costs as much as using it.
type decoder struct {
	*json.Decoder
	input bytes.Reader
}

var decoders = sync.Pool{New: func() any {
	d := &decoder{}
	d.Decoder = json.NewDecoder(&d.input)
	d.DisallowUnknownFields()
	return d
}}

// decodeStrictly refuses unknown fields, which are usually misspellings, and anything after the value.
func decodeStrictly(body []byte, into any) error {
	body = bytes.TrimRight(body, " \t\r\n")
	d := decoders.Get().(*decoder)
	d.input.Reset(body)
	start := d.InputOffset()
	if err := d.Decode(into); err != nil {
		return explainDecoding(err)
	}
	if d.InputOffset()-start != int64(len(body)) {
		return errMoreAfterValue
	}
	// The decoder can be reused because it has consumed all its input without an error. After a
	// large body it would keep a large buffer.
	if len(body) <= smallBody {
		decoders.Put(d)
	}
	return nil
}

// explainDecoding rewords an error of package json for the API's users.
func explainDecoding(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return valid.Errorf(cmp.Or(wrong.Field, "body"), "it must be %s, not %.40s", describe(wrong.Type), wrong.Value)
	}
	if quoted, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		name, _ := strconv.Unquote(quoted)
		return noSuchField(name)
	}
	if _, explained := errors.AsType[*problem.Problem](err); explained {
		return err
	}
	if _, invalid := errors.AsType[*weir.InvalidError](err); invalid {
		return err
	}
	if errors.Is(err, io.EOF) {
		return malformed("the body is empty; send a JSON object")
	}
	return malformed("the body is not valid: %.200v", err)
}

// maxEchoedName is how many bytes of an unknown name an error repeats.
const maxEchoedName = 60

func noSuchField(name string) error {
	return valid.Errorf(valid.Text(name, maxEchoedName), "there is no such field; /openapi.json lists them")
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}

// fieldNames maps the names in package weir's errors to the API's names, where they differ
// by more than punctuation.
var fieldNames = map[string]string{
	"attempts":              "max_attempts",
	"backoff":               "backoff_seconds",
	"batch":                 "jobs",
	"cost":                  "costs",
	"cost's limit":          "costs",
	"delay":                 "delay_seconds",
	"error text":            "error",
	"expiry":                "expire_seconds",
	"jitter":                "jitter_seconds",
	"keep":                  "keep_seconds",
	"keep-failed":           "keep_failed_seconds",
	"key-rate burst":        "key_rate.burst",
	"max wait":              "max_wait_seconds",
	"metadata":              "meta",
	"metadata name":         "meta",
	"final job":             "jobs",
	"final jobs":            "jobs",
	"final job's metadata":  "jobs",
	"on-failure's metadata": "on_failure",
	"signal":                "value",
	"signal name":           "name",
	"rate burst":            "rate.burst",
	"schedule":              "cron",
	"schedule name":         "name",
	"time":                  "run_at",
	"time zone":             "zone",
	"timeout":               "timeout_seconds",
	"unique name":           "unique",
	"unique period":         "unique_for_seconds",
	"window":                "window_seconds",
}

// apiError makes an error of package weir name its field as the API does. Other errors, and nil, are unchanged.
func apiError(err error) error { return apiErrorWithin("", err) }

// apiErrorWithin is apiError for a field of a nested object. The prefix is the object's path, such as "jobs[1].".
func apiErrorWithin(prefix string, err error) error {
	invalid, ok := errors.AsType[*weir.InvalidError](err)
	if !ok {
		return err
	}
	name, ok := fieldNames[invalid.Field]
	if !ok {
		name = strings.NewReplacer(" ", "_", "-", "_").Replace(invalid.Field)
	}
	return valid.Errorf(prefix+name, "%s", invalid.Reason)
}

func elementPrefix(array string, i int) string { return fmt.Sprintf("%s[%d].", array, i) }

// seconds is a duration in JSON.
type seconds float64

// duration converts s without overflow. A value that is out of range stays so, for package weir to refuse.
func (s seconds) duration() time.Duration {
	const limit = 2 * float64(valid.MaxDuration)
	nanoseconds := math.Round(float64(s) * float64(time.Second))
	return time.Duration(min(max(-limit, nanoseconds), limit))
}
