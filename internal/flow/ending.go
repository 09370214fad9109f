package flow

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/weir/weir/internal/store"
)

// Ending is how a job has ended. It is a copy, so it does not depend on the job being kept.
type Ending struct {
	ID    int64       `json:"id"`
	State store.State `json:"state"` // a job that was deleted before it had finished counts as cancelled
	Error string      `json:"error,omitzero"`
	// Key is set only if the job had another key than the job that keeps this copy.
	Key *string `json:"key,omitempty"`
	// Abandoned says that this is a child which was cancelled along with its parent.
	Abandoned bool   `json:"abandoned,omitzero"`
	Result    []byte `json:"-"`
}

// endingOf returns the ending that a message reports.
func endingOf(m *store.Message) Ending {
	switch m.Change {
	case store.JobDeleted:
		return Ending{ID: m.ID, State: store.Cancelled, Error: "it was deleted"}
	case store.Change(store.Succeeded):
		return Ending{ID: m.ID, State: store.Succeeded, Result: m.Output}
	default:
		return Ending{ID: m.ID, State: store.State(m.Change), Error: string(m.Output)}
	}
}

// String describes the ending as a sentence.
func (e Ending) String() string {
	if e.Error == "" {
		return fmt.Sprintf("job %d %s", e.ID, e.State)
	}
	return fmt.Sprintf("job %d %s: %s", e.ID, e.State, e.Error)
}

// Pack returns the ending as it is stored.
func (e Ending) Pack() []byte { return Pack(e, e.Result) }

// UnpackEnding is the inverse of [Ending.Pack].
func UnpackEnding(value []byte) (ending Ending, err error) {
	ending.Result, err = Unpack(value, &ending)
	return ending, err
}

// Pack returns a line of JSON that describes a user's value, followed by that value byte for byte.
func Pack(header any, body []byte) []byte {
	return append(append(encode(header), '\n'), body...)
}

// Unpack is the inverse of [Pack]. It returns nil for an empty body.
func Unpack(value []byte, header any) (body []byte, err error) {
	line, body, _ := bytes.Cut(value, []byte("\n"))
	if err := json.Unmarshal(line, header); err != nil {
		return nil, fmt.Errorf("a stored value is damaged: %w", err)
	}
	if len(body) == 0 {
		return nil, nil
	}
	return body, nil
}
