package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store/valid"
)

const (
	maxJobs        = 10_000 // in one request
	maxMetaEntries = 64
	longestEscape  = len(`\u0000`)
)

// newJob is a job to be added.
type newJob struct {
	Kind        string          `json:"kind"`
	Payload     json.RawMessage `json:"payload,omitempty" doc:"Any JSON value. The default is {}."`
	Queue       string          `json:"queue,omitempty" doc:"The default is the kind."`
	Key         string          `json:"key,omitempty" doc:"The tenant."`
	Priority    int             `json:"priority,omitempty" doc:"Lower starts first."`
	Delay       seconds         `json:"delay_seconds,omitempty"`
	RunAt       string          `json:"run_at,omitempty" format:"date-time" doc:"In place of a delay."`
	Expire      seconds         `json:"expire_seconds,omitempty" doc:"No start or retry later than this after it was first due."`
	MaxAttempts *int            `json:"max_attempts,omitempty" doc:"The default is 25."`
	Backoff     *seconds        `json:"backoff_seconds,omitempty" doc:"The first wait to retry. The default is 1."`
	Timeout     seconds         `json:"timeout_seconds,omitempty"`
	MaxStalls   *int            `json:"max_stalls,omitempty" doc:"The default is 3."`
	Meta        metadata        `json:"meta,omitempty"`
	Sequence    string          `json:"sequence,omitempty" doc:"Jobs of one queue and key with the same sequence run one at a time, in order."`
	Urgent      bool            `json:"urgent,omitempty" doc:"It goes ahead of the waiting jobs of its queue, key and priority."`
	Costs       costs           `json:"costs,omitempty" doc:"How much a run uses of each named limit's rate. The default is 1."`
	Unique      string          `json:"unique,omitempty" doc:"A name within its kind, queue and key."`
	OnDuplicate weir.Duplicate  `json:"on_duplicate,omitempty" enum:"skip,replace,throttle"`
	UniqueFor   seconds         `json:"unique_for_seconds,omitempty"`
	MaxWait     seconds         `json:"max_wait_seconds,omitempty"`

	Group      *string    `json:"group,omitempty" doc:"It joins this group of its key."`
	After      references `json:"after,omitempty" doc:"It waits until the jobs with these ids have succeeded."`
	Label      string     `json:"label,omitempty" doc:"Names it for after_label, among the jobs of one request."`
	AfterLabel references `json:"after_label,omitempty" doc:"Like after, for jobs of the same request."`
	Anyway     bool       `json:"anyway,omitempty" doc:"It runs however the jobs that it waits for have ended."`
	OnFailure  *newJob    `json:"on_failure,omitempty" doc:"A job to add if this one fails for good or expires."`
}

// metadata checks the length of its JSON before decoding it, which could build a map of millions of entries.
type metadata map[string]string

func (m *metadata) UnmarshalJSON(data []byte) error {
	if len(data) > longestEscape*valid.MaxMeta {
		return valid.Size("meta", data, valid.MaxMeta)
	}
	*m = nil
	return json.Unmarshal(data, (*map[string]string)(m))
}

// costs checks the length of its JSON as metadata does.
type costs map[string]int

func (c *costs) UnmarshalJSON(data []byte) error {
	if len(data) > longestEscape*valid.MaxMeta {
		return valid.Size("costs", data, valid.MaxMeta)
	}
	*c = nil
	return json.Unmarshal(data, (*map[string]int)(c))
}

// checkEntries bounds the job's metadata, costs and links, which are stored together.
func (j *newJob) checkEntries() error {
	entries := len(j.Meta) + len(j.Costs)
	switch {
	case len(j.Meta) > maxMetaEntries:
		return valid.Errorf("meta", "it has %d entries, and the limit is %d", len(j.Meta), maxMetaEntries)
	case entries > maxMetaEntries:
		return valid.Errorf("costs", "it and meta have %d entries, and the limit is %d", entries, maxMetaEntries)
	case len(j.After)+len(j.AfterLabel) > flow.MaxAfter:
		return valid.Errorf("after", "a job can wait for at most %d others; for more, use a group", flow.MaxAfter)
	case j.OnFailure != nil:
		return apiErrorWithin("on_failure.", j.OnFailure.checkEntries())
	}
	return nil
}

func (j *newJob) spec() (weir.Spec, error) {
	options := []weir.Option{
		ifSet(j.Queue, weir.Queue),
		ifSet(j.Key, weir.Key),
		ifSet(j.Priority, weir.Priority),
		ifSet(j.Sequence, weir.Sequence),
		ifSet(j.Urgent, func(bool) weir.Option { return weir.Urgent() }),
		ifSet(j.Delay.duration(), weir.Delay),
		ifSet(j.Expire.duration(), weir.Expire),
		ifSet(j.Timeout.duration(), weir.Timeout),
		ifSet(j.MaxAttempts, func(n *int) weir.Option { return weir.Attempts(*n) }),
		ifSet(j.MaxStalls, func(n *int) weir.Option { return weir.MaxStalls(*n) }),
		ifSet(j.Backoff, func(s *seconds) weir.Option { return weir.Backoff(s.duration()) }),
	}
	if err := j.checkEntries(); err != nil {
		return weir.Spec{}, err
	}
	links, err := j.linkOptions()
	if err != nil {
		return weir.Spec{}, err
	}
	options = append(options, links...)
	if j.RunAt != "" {
		at, err := time.Parse(time.RFC3339, j.RunAt)
		if err != nil || j.Delay != 0 {
			return weir.Spec{}, valid.Errorf("run_at", "write a time such as 2030-01-31T09:00:00Z, and give no delay with it")
		}
		options = append(options, weir.At(at))
	}
	if j.Unique != "" || j.OnDuplicate != "" || j.UniqueFor != 0 || j.MaxWait != 0 {
		options = append(options,
			weir.Unique(j.Unique),
			weir.OnDuplicate(cmp.Or(j.OnDuplicate, weir.Skip)),
			weir.UniqueFor(j.UniqueFor.duration()),
			weir.MaxWait(j.MaxWait.duration()),
		)
	}
	if j.Meta != nil {
		for _, name := range slices.Sorted(maps.Keys(j.Meta)) {
			options = append(options, weir.Meta(name, j.Meta[name]))
		}
	}
	if j.Costs != nil {
		for _, limit := range slices.Sorted(maps.Keys(j.Costs)) {
			options = append(options, weir.Cost(limit, j.Costs[limit]))
		}
	}
	if j.Payload == nil {
		j.Payload = []byte("{}")
	}
	spec := weir.Define[json.RawMessage](j.Kind, options...).Spec(j.Payload)
	return spec, spec.Err()
}

// ifSet returns the zero option for a zero value. That saves time, because a spec is validated
// again after each option that it is given.
func ifSet[T comparable](v T, option func(T) weir.Option) weir.Option {
	var zero T
	if v == zero {
		return weir.Option{}
	}
	return option(v)
}

type receipt struct {
	ID      int64        `json:"id,string"`
	Outcome weir.Outcome `json:"outcome" enum:"added,skipped,replaced" doc:"If it is skipped, the id is that of the earlier job."`
}

// submitted is a receipt and, after a wait, the job.
type submitted struct {
	receipt
	job *weir.JobInfo
}

// marshalLine encodes the receipt, or the job with the receipt's outcome as one more field.
func (s submitted) marshalLine() ([]byte, error) {
	if s.job == nil {
		return []byte(`{"id":"` + strconv.FormatInt(s.ID, 10) + `","outcome":"` + string(s.Outcome) + "\"}\n"), nil
	}
	job, err := marshal(s.job)
	if err != nil {
		return nil, err
	}
	return append([]byte(`{"outcome":"`+s.Outcome+`",`), job[1:]...), nil
}

type newJobs struct {
	Jobs []newJob `json:"jobs"`
}

func (*newJobs) field(string) any { return nil }

func (in *newJobs) decodeJob(d *json.Decoder) error {
	var job newJob
	err := d.Decode(&job)
	in.Jobs = append(in.Jobs, job)
	return cmp.Or(err, job.checkEntries())
}

type receipts struct {
	Jobs []receipt `json:"jobs"`
}

func (s *Server) submitRoutes() []route {
	oneJob := s.maxPayloadBytes() + smallBody
	return []route{
		handle(route{
			pattern:    "POST /v1/jobs",
			id:         "submitJob",
			tenants:    ownJobs,
			summary:    "Add a job. With wait, the answer also has the job, once that has ended or the time is up",
			role:       Enqueue,
			status:     http.StatusCreated,
			query:      []parameter{waitParameter, byMemberParameter},
			maxBody:    oneJob,
			bodyMemory: jobsMemory(1),
			reads:      readsNothing,
		}, submitJob),
		handle(route{
			pattern:    "POST /v1/jobs/batch",
			id:         "submitJobs",
			tenants:    ownJobs,
			summary:    "Add up to 10,000 jobs, all or none",
			role:       Enqueue,
			status:     http.StatusCreated,
			query:      []parameter{byMemberParameter},
			maxBody:    max(largeBody, oneJob),
			bodyMemory: batchMemory,
			reads:      readsNothing,
		}, submitJobs),
	}
}

func submitJob(c *call, in *newJob) (out submitted, err error) {
	spec, err := c.specOf(in)
	if err != nil {
		return out, apiError(err)
	}
	if c.wait > 0 { // This comes before the enqueue, so that a refused wait adds no job.
		done, err := c.beginWait(0)
		if err != nil {
			return out, err
		}
		defer done()
	}
	queue := spec.Queue() // The spec, with its payload, is not kept through the wait.
	added, err := c.enqueue(spec)
	if err != nil {
		return out, err
	}
	out.receipt = added[0]
	if out.Outcome == weir.Skipped {
		c.status = http.StatusOK
	}
	c.w.Header().Set("Location", "jobs/"+strconv.FormatInt(out.ID, 10))
	// A token that cannot read may still wait for a job that it has added.
	if c.wait > 0 && (out.Outcome != weir.Skipped || c.token.hasForOwn(Read)) {
		out.job = c.awaitSubmitted(queue, out.ID)
	}
	return out, nil
}

// awaitSubmitted waits for a job and returns it. It returns nil if the job cannot be read. That is
// not an error of the request, because the job has been added.
func (c *call) awaitSubmitted(queue string, id int64) *weir.JobInfo {
	c.endWork()
	release := c.server.waiters.await(c.ctx, queue, id, c.wait)
	defer release(c.ctx)
	if c.ctx.Err() != nil || c.beginWork(readsJob) != nil {
		return nil
	}
	job, _ := c.server.owner.client.Get(c.ctx, id)
	return job
}

func submitJobs(c *call, in *newJobs) (out receipts, err error) {
	specs, err := c.specsOf(in.Jobs)
	if err != nil {
		return out, err
	}
	out.Jobs, err = c.enqueue(specs...)
	return out, err
}

// specsOf is specOf for a list of jobs, which it empties.
func (c *call) specsOf(jobs []newJob) (specs []weir.Spec, err error) {
	specs = make([]weir.Spec, len(jobs))
	for i := range jobs {
		specs[i], err = c.specOf(&jobs[i])
		if err != nil {
			return nil, apiErrorWithin(elementPrefix("jobs", i), err)
		}
		jobs[i] = newJob{} // The spec has a copy of the payload.
	}
	return specs, nil
}

// specOf validates a job and returns its spec. The spec carries the request's trace, unless the
// job has its own, so that a handler can link to it.
func (c *call) specOf(j *newJob) (weir.Spec, error) {
	err := valid.Value("payload", j.Payload, c.server.config.Client.MaxPayload)
	if err != nil {
		return weir.Spec{}, err
	}
	spec, err := j.spec()
	if err != nil {
		return weir.Spec{}, err
	}
	if j.Meta["traceparent"] == "" {
		spec = withTraceHeader(spec, "traceparent", c.r.Header.Get("Traceparent"))
		spec = withTraceHeader(spec, "tracestate", c.r.Header.Get("Tracestate"))
	}
	return spec, nil
}

// withTraceHeader adds a header's value to a spec's metadata, if there is a value and it fits.
func withTraceHeader(spec weir.Spec, name, value string) weir.Spec {
	const maxLength = 512
	if value == "" || len(value) > maxLength {
		return spec
	}
	traced := spec.With(weir.Meta(name, value))
	if traced.Err() != nil {
		return spec
	}
	return traced
}

// checkedAtEnqueue has the fields that a valid spec can still be refused for, and that the API calls otherwise.
var checkedAtEnqueue = []string{"cost", "metadata", "on-failure", "on-failure's metadata"}

func (c *call) enqueue(specs ...weir.Spec) ([]receipt, error) {
	client, err := c.clientForEnqueue(specs)
	if err != nil {
		return nil, err
	}
	ctx, err := c.contextForEnqueue()
	if err != nil {
		return nil, err
	}
	added, err := client.Enqueue(ctx, specs...)
	if invalid, ok := errors.AsType[*weir.InvalidError](err); ok && slices.Contains(checkedAtEnqueue, invalid.Field) {
		return nil, apiError(err)
	}
	all := make([]receipt, len(added))
	for i, r := range added {
		all[i] = receipt(r)
	}
	if err == nil && len(all) != len(specs) {
		err = valid.Errorf("jobs", "a middleware returned %d receipts for %d jobs", len(all), len(specs))
	}
	return all, err
}
