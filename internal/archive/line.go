// Package archive exports a store to a file, and imports such a file into any store.
//
// The file is JSON Lines. Each line is an object with exactly one of the fields of [line]. The header comes first, then
// the settings that span queues, those of queues and keys, the jobs in order of id, the groups with their endings,
// the pending jobs, the schedules, and last an end line with a checksum.
// Durations are nanoseconds. Payloads and other job data are JSON strings, so that they are restored byte for byte.
package archive

import (
	"encoding/hex"
	"encoding/json"
	"hash"
	"time"

	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
)

// format is the version of the file format.
const format = 1

// A line with one of these values comes before the first line that uses its feature. A program of store format 1
// would overlook the feature's fields in a job, but it refuses a file with a line that it does not know.
const (
	needsOrder = "order" // sequences and urgent jobs
	needsCosts = "costs"
	needsFlow  = "flow" // groups, links and steps
)

// OwnQueue holds the server's export and backup tasks. Exports leave it out, because restoring a backup would
// otherwise run the backup task again.
const OwnQueue = "weir.tasks"

// line is one line of the file. In a valid line exactly one field is set.
type line struct {
	Header   *header     `json:"weir_export,omitempty"`
	Plan     *plan       `json:"plan,omitempty"`
	Limit    *namedLimit `json:"limit,omitempty"`
	Uses     *uses       `json:"uses,omitempty"`
	Tenant   *tenant     `json:"tenant,omitempty"`
	Queue    *queue      `json:"queue,omitempty"`
	Key      *key        `json:"key,omitempty"`
	Job      *job        `json:"job,omitempty"`
	Group    *group      `json:"group,omitempty"`
	Ending   *keptEnding `json:"ending,omitempty"`
	Pending  *pending    `json:"pending,omitempty"`
	Schedule *schedule   `json:"schedule,omitempty"`
	Needs    string      `json:"needs,omitempty"` // see needsOrder
	End      *end        `json:"end,omitempty"`
}

// queueName returns the queue that the line belongs to. The line must be valid, and belong to one.
func (l *line) queueName() string {
	switch {
	case l.Job != nil:
		return l.Job.Queue
	case l.Queue != nil:
		return l.Queue.Name
	case l.Key != nil:
		return l.Key.Queue
	case l.Schedule.Unread != nil:
		return l.Schedule.Unread.Queue
	}
	record, _ := l.Schedule.parse() // The line is valid, so it has been parsed before.
	return record.Job.Queue
}

// fieldCount returns how many fields are set.
func (l *line) fieldCount() int {
	fields := []bool{l.Header != nil, l.Queue != nil, l.Key != nil, l.Job != nil, l.Schedule != nil, l.End != nil}
	fields = append(fields, l.Needs != "", l.Plan != nil, l.Limit != nil, l.Uses != nil, l.Tenant != nil)
	fields = append(fields, l.Group != nil, l.Ending != nil, l.Pending != nil)
	count := 0
	for _, isSet := range fields {
		if isSet {
			count++
		}
	}
	return count
}

// header is the first line.
type header struct {
	Format    int       `json:"format"`
	ID        string    `json:"id"` // random, so that a store can remember which files it has imported
	CreatedAt time.Time `json:"created_at"`
}

// end is the last line. A file without it has been truncated.
type end struct {
	Counts
	SHA256 string `json:"sha256"` // of all earlier lines, each followed by one line feed
}

// endOf returns the end line for the lines that have been counted and hashed.
func endOf(counts Counts, sum hash.Hash) end {
	return end{Counts: counts, SHA256: hex.EncodeToString(sum.Sum(nil))}
}

// Counts says how much a file contains. Queues and keys are counted only if they have settings.
type Counts struct {
	Jobs      int `json:"jobs"`
	Queues    int `json:"queues"`
	Keys      int `json:"keys"`
	Schedules int `json:"schedules"`
	Tenants   int `json:"tenants,omitzero"`
	Plans     int `json:"plans,omitzero"`
	Limits    int `json:"limits,omitzero"`
	Groups    int `json:"groups,omitzero"`
}

func (c *Counts) add(l *line) {
	switch {
	case l.Job != nil:
		c.Jobs++
	case l.Queue != nil:
		c.Queues++
	case l.Key != nil:
		c.Keys++
	case l.Schedule != nil:
		c.Schedules++
	case l.Tenant != nil:
		c.Tenants++
	case l.Plan != nil:
		c.Plans++
	case l.Limit != nil:
		c.Limits++
	case l.Group != nil:
		c.Groups++
	}
}

// schedule is the line of one schedule.
type schedule struct {
	Name   string          `json:"name"`
	NextAt time.Time       `json:"next_at,omitzero"`
	Record json.RawMessage `json:"record,omitempty"` // a [cron.Record], which has its own format version

	// Unread replaces Record if the exporting program could not read the schedule.
	Unread *unreadSchedule `json:"unread,omitempty"`
}

// unreadSchedule is a damaged or newer schedule, exactly as it was stored.
type unreadSchedule struct {
	Queue  string `json:"queue"`
	Record []byte `json:"record"`
}

// parse decodes the schedule's Record.
func (s *schedule) parse() (*cron.Record, error) {
	return cron.Read(&store.Record{Name: s.Name, Value: s.Record})
}

// hasOrder reports whether the schedule can be read, and its job is in a sequence or urgent.
func (s *schedule) hasOrder() bool {
	record, err := s.parse()
	return err == nil && record.Job.HasOrder()
}

// hasLinks reports whether the schedule can be read, and its job has links.
func (s *schedule) hasLinks() bool {
	record, err := s.parse()
	return err == nil && readLinks(new(record.Job.Spec().Body)) != nil
}

// omitIfEqual returns the zero value if value equals implied, so that the field is left out of the file.
func omitIfEqual[T comparable](value, implied T) T {
	if value == implied {
		var zero T
		return zero
	}
	return value
}
