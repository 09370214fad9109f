package server

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/relay"
	"github.com/weir/weir/internal/audit"
)

// Some types write their own JSON, which reflection cannot see. These shapes describe them in
// the OpenAPI document, and the tests check every answer against the document.
type (
	jobShape struct {
		weir.JobInfo
		Error      *string    `json:"error"`
		After      []string   `json:"after,omitempty" doc:"The ids of the jobs that it waits for."`
		RunAt      *time.Time `json:"run_at" doc:"It is null while the job is held, or parked with no time limit."`
		StartedAt  *time.Time `json:"started_at"`
		FinishedAt *time.Time `json:"finished_at"`
		Backoff    float64    `json:"backoff_seconds"`
		Timeout    float64    `json:"timeout_seconds,omitempty"`
		UniqueFor  float64    `json:"unique_for_seconds,omitempty"`
		Quoted     []string   `json:"quoted,omitempty" doc:"Those of payload, result and checkpoint that are nested more than 500 deep, and so are given as strings of their text."`
	}
	queueShape struct {
		weir.QueueStats
		OldestReady    float64       `json:"oldest_ready_seconds"`
		Concurrency    *int          `json:"concurrency"`
		Rate           setting[rate] `json:"rate"`
		MaxBacklog     *int          `json:"max_backlog"`
		KeyConcurrency *int          `json:"key_concurrency"`
		KeyRate        setting[rate] `json:"key_rate"`
		KeyMaxBacklog  *int          `json:"key_max_backlog"`
		Uses           []string      `json:"uses"`
		Share          string        `json:"share" enum:"jobs,time"`
		Ordered        bool          `json:"ordered"`
		Keep           *float64      `json:"keep_seconds"`
		KeepFailed     *float64      `json:"keep_failed_seconds"`
		KeepCount      *int          `json:"keep_count"`
	}
	keyShape struct {
		weir.KeyStats
		OldestReady float64       `json:"oldest_ready_seconds"`
		Concurrency *int          `json:"concurrency"`
		Rate        setting[rate] `json:"rate"`
		MaxBacklog  *int          `json:"max_backlog"`
		Weight      float64       `json:"weight"`
		SlotTime    float64       `json:"slot_seconds" doc:"How long its jobs have held slots lately, with a half-life of 30 seconds."`
		Wait        float64       `json:"wait_seconds" doc:"How long those jobs had been due when they started, on average."`
	}
	tenantShape struct {
		weir.TenantInfo
		Plan        string        `json:"plan"`
		Weight      float64       `json:"weight"`
		Concurrency *int          `json:"concurrency"`
		Rate        setting[rate] `json:"rate"`
		MaxBacklog  *int          `json:"max_backlog"`
		Own         []string      `json:"own" doc:"Which of those settings are its own, and not its plan's."`
	}
	planShape struct {
		weir.PlanInfo
		Weight      float64       `json:"weight"`
		Concurrency *int          `json:"concurrency"`
		Rate        setting[rate] `json:"rate"`
		MaxBacklog  *int          `json:"max_backlog"`
	}
	limitShape struct {
		weir.LimitInfo
		SnoozedFor     float64       `json:"snoozed_seconds"`
		Concurrency    *int          `json:"concurrency"`
		Rate           setting[rate] `json:"rate"`
		KeyConcurrency *int          `json:"key_concurrency"`
		KeyRate        setting[rate] `json:"key_rate"`
	}
	scheduleShape struct {
		Name    string      `json:"name"`
		Cron    string      `json:"cron"`
		Zone    string      `json:"zone"`
		Job     newJob      `json:"job"`
		Jitter  float64     `json:"jitter_seconds"`
		Missed  string      `json:"missed"`
		Window  float64     `json:"window_seconds,omitempty"`
		Overlap string      `json:"overlap"`
		Paused  bool        `json:"paused"`
		Next    []time.Time `json:"next"`
		History []weir.Tick `json:"history"`
		Error   string      `json:"error,omitempty" doc:"Why the server cannot fire it, if it cannot. Other fields may then be empty."`
		Quoted  []string    `json:"quoted,omitempty" doc:"It has payload if the job's is nested more than 500 deep, and so is given as a string of its text."`
	}
)

// schemaNames has the schemas whose published names differ from those of their types. Generated
// clients depend on these names.
var schemaNames = map[reflect.Type]string{
	reflect.TypeFor[audit.Entry]():     "AuditEntry",
	reflect.TypeFor[exchangeRequest](): "News",
	reflect.TypeFor[relay.JobUpdate](): "JobNews",
	reflect.TypeFor[relay.Reply]():     "Orders",
	reflect.TypeFor[relay.Job]():       "ClaimedJob",
}

func newRegistry() huma.Registry {
	r := huma.NewMapRegistry("#/components/schemas/", func(t reflect.Type, hint string) string {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if name, ok := schemaNames[t]; ok {
			return name
		}
		return strings.TrimSuffix(huma.DefaultSchemaNamer(t, hint), "Shape")
	})
	r.RegisterTypeAlias(reflect.TypeFor[weir.JobInfo](), reflect.TypeFor[jobShape]())
	r.RegisterTypeAlias(reflect.TypeFor[weir.QueueStats](), reflect.TypeFor[queueShape]())
	r.RegisterTypeAlias(reflect.TypeFor[weir.KeyStats](), reflect.TypeFor[keyShape]())
	r.RegisterTypeAlias(reflect.TypeFor[weir.ScheduleInfo](), reflect.TypeFor[scheduleShape]())
	r.RegisterTypeAlias(reflect.TypeFor[weir.TenantInfo](), reflect.TypeFor[tenantShape]())
	r.RegisterTypeAlias(reflect.TypeFor[weir.PlanInfo](), reflect.TypeFor[planShape]())
	r.RegisterTypeAlias(reflect.TypeFor[weir.LimitInfo](), reflect.TypeFor[limitShape]())
	r.RegisterTypeAlias(reflect.TypeFor[relay.StepList](), reflect.TypeFor[[]relay.StepRequest]())
	r.RegisterTypeAlias(reflect.TypeFor[relay.NewJob](), reflect.TypeFor[valueShape[newJob]]())
	r.RegisterTypeAlias(reflect.TypeFor[relay.NewJobs](), reflect.TypeFor[valueShape[[]newJob]]())
	return r
}

// Schema implements [huma.SchemaProvider].
func (setting[T]) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{
		r.Schema(reflect.TypeFor[T](), true, ""),
		{Type: "null"},
		{Type: huma.TypeString, Enum: []any{"unlimited"}},
	}}
}

// Schema implements [huma.SchemaProvider].
func (ignored) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{ReadOnly: true, Description: "It is ignored, so that what a GET has given can be sent back."}
}

// Schema implements [huma.SchemaProvider].
func (submitted) Schema(r huma.Registry) *huma.Schema {
	s := huma.SchemaFromType(r, reflect.TypeFor[receipt]())
	maps.Copy(s.Properties, r.Schema(reflect.TypeFor[jobShape](), false, "").Properties)
	adjustSchema(s)
	return s
}

// adjustSchema documents ids as strings, which is how they are sent, and lets an object gain fields.
func adjustSchema(s *huma.Schema) {
	s.AdditionalProperties = nil
	for name, p := range s.Properties {
		if p.Type == huma.TypeInteger && slices.Contains([]string{"id", "job", "behind", "parent", "child"}, name) {
			p.Type = huma.TypeString
			p.Format = ""
		}
	}
}
