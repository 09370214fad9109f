package sqlite

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/weir/weir/internal/store"
)

// This file encodes the limits of keys and queues as the JSON of their "limits" columns.

// storedLimits is the JSON in weir_key.limits.
type storedLimits struct {
	Concurrency int           `json:"concurrency,omitzero"`
	Backlog     int           `json:"backlog,omitzero"`
	Count       int           `json:"count,omitzero"`
	Per         time.Duration `json:"per,omitzero"`
	Burst       int           `json:"burst,omitzero"`
}

func toStoredLimits(l store.Limits) storedLimits {
	return storedLimits{
		Concurrency: l.Concurrency,
		Backlog:     l.Backlog,
		Count:       l.Rate.Count,
		Per:         l.Rate.Per,
		Burst:       l.Rate.Burst,
	}
}

func (s storedLimits) limits() store.Limits {
	return store.Limits{
		Concurrency: s.Concurrency,
		Backlog:     s.Backlog,
		Rate:        store.Rate{Count: s.Count, Per: s.Per, Burst: s.Burst},
	}
}

// limitsValue returns the value of weir_key.limits.
func limitsValue(l store.Limits) any { return jsonUnlessZero(toStoredLimits(l)) }

// limitsColumn scans what limitsValue wrote.
type limitsColumn struct{ limits *store.Limits }

func (c limitsColumn) Scan(v any) error {
	stored, err := scanLimits[storedLimits](v)
	*c.limits = stored.limits()
	return err
}

// storedQueueLimits is the JSON in weir_queue.limits.
type storedQueueLimits struct {
	Ordered bool         `json:"ordered,omitzero"`
	Queue   storedLimits `json:"queue,omitzero"`
	EachKey storedLimits `json:"each_key,omitzero"`
	Keys    limitedKeys  `json:"keys,omitzero"`
	// Deposits makes programs of format 1 charge deposits. It is read only so that it can be cleared.
	Deposits bool `json:"share_time,omitzero"`
}

// queueLimitsValue returns the value of weir_queue.limits.
func queueLimitsValue(q *queueRow) any {
	return jsonUnlessZero(storedQueueLimits{
		Ordered: q.settings.Ordered,
		Queue:   toStoredLimits(q.settings.Limits),
		EachKey: toStoredLimits(q.settings.KeyLimits),
		Keys:    q.limitedKeys,
	})
}

// queueLimitsColumn scans what queueLimitsValue wrote.
type queueLimitsColumn struct{ queue *queueRow }

func (c queueLimitsColumn) Scan(v any) error {
	stored, err := scanLimits[storedQueueLimits](v)
	q := c.queue
	q.settings.Ordered = stored.Ordered
	q.settings.Limits = stored.Queue.limits()
	q.settings.KeyLimits = stored.EachKey.limits()
	q.limitedKeys = stored.Keys
	q.takesDeposits = stored.Deposits
	return err
}

// jsonUnlessZero returns v as JSON, or NULL if v is the zero value.
func jsonUnlessZero[T comparable](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return jsonText(v)
}

// scanLimits decodes what jsonUnlessZero wrote.
func scanLimits[T any](v any) (T, error) {
	text, ok := v.(string)
	if !ok {
		var zero T
		return zero, nil
	}
	var decoded T
	if err := json.Unmarshal([]byte(text), &decoded); err != nil {
		return decoded, fmt.Errorf("stored limits are damaged: %w", err)
	}
	return decoded, nil
}
