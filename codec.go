package weir

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
	"github.com/weir/weir/internal/store/valid"
)

// Codec seals values before they reach the store, and opens them again: see [Config.Codec]. [AESGCM] returns one.
//
// key is the [Key] of the job that the value belongs to. The methods are called from several goroutines at once, and
// must not change the bytes that they are given. In a run, their errors spend an attempt and are never [Permanent].
type Codec interface {
	// Seal may return any bytes. Up to 1 KiB that it adds does not count against the limit on the value's size.
	// In a run its context does not end, so that a handler which is being stopped can still save its work.
	Seal(ctx context.Context, key string, plain []byte) (sealed []byte, err error)

	// Open is the inverse of Seal. stale says that Seal now uses a newer secret than the one that
	// the value has. [Client.SetSchedule] then seals a schedule's payload anew.
	Open(ctx context.Context, key string, sealed []byte) (plain []byte, stale bool, err error)
}

// ErrCodec means that a value could not be sealed or opened: the [Codec] has failed, or the client has none.
// [errors.Is] also finds the codec's own error.
var ErrCodec = errors.New("the codec has failed")

var errNoCodec = errors.New("it is sealed, and this program has no codec")

// codecError has no Unwrap method, so that a codec cannot return a directive such as [Permanent].
type codecError struct {
	action string
	cause  error
}

func (e *codecError) Error() string        { return fmt.Sprintf("%s: %v", e.action, e.cause) }
func (e *codecError) Is(target error) bool { return target == ErrCodec || errors.Is(e.cause, target) }

// permanentUnlessCodec is [Permanent] for an error that would recur, which that of a codec may not.
func permanentUnlessCodec(err error) error {
	if errors.Is(err, ErrCodec) {
		return err
	}
	return Permanent(err)
}

// seal returns a value as it is to be stored, which must be within a limit.
func (c *Client) seal(ctx context.Context, field, key string, plain []byte, limit int) ([]byte, error) {
	if c.codec == nil {
		return plain, valid.NoLookalike(field, plain)
	}
	sealed, err := c.codec.Seal(ctx, key, plain)
	if err != nil {
		return nil, &codecError{action: "seal the " + field, cause: err}
	}
	stored := envelope.Wrap(sealed)
	return stored, valid.Value("sealed "+field, stored, limit)
}

// open is the inverse of seal. It returns a value that was stored plain as it is.
func (c *Client) open(ctx context.Context, field, key string, stored []byte) ([]byte, error) {
	plain, _, err := c.openAndCheck(ctx, field, key, stored)
	return plain, err
}

// openAndCheck is open, and also reports whether the value would be better sealed anew.
func (c *Client) openAndCheck(ctx context.Context, field, key string, stored []byte) (_ []byte, stale bool, _ error) {
	if !envelope.Is(stored) {
		return stored, c.codec != nil, nil
	}
	fail := func(cause error) ([]byte, bool, error) {
		return nil, false, &codecError{action: "open the " + field, cause: cause}
	}
	if c.codec == nil {
		return fail(errNoCodec)
	}
	sealed, err := envelope.Unwrap(stored)
	if err != nil {
		return fail(err)
	}
	plain, stale, err := c.codec.Open(ctx, key, sealed)
	if err != nil {
		return fail(err)
	}
	if valid.JSON(field, plain) != nil { // That error would quote the value.
		return fail(errors.New("what the codec has returned is not JSON"))
	}
	return plain, stale, nil
}

// reveal opens a value in place. After an error it stays sealed.
func (c *Client) reveal(ctx context.Context, field, key string, value *json.RawMessage) error {
	plain, err := c.open(ctx, field, key, *value)
	if err == nil {
		*value = plain
	}
	return err
}

// sealJobs seals the payloads of the jobs that check has returned for some specs.
func (c *Client) sealJobs(ctx context.Context, specs []Spec, jobs []store.Spec) error {
	seal := func(key string, plain []byte) ([]byte, error) {
		return c.seal(ctx, "payload", key, plain, c.maxPayload)
	}
	size := 0
	for i := range jobs {
		if !specs[i].isSealed {
			if err := convertPayloads(&jobs[i].Body, seal); err != nil {
				return numberJob(err, i, len(jobs))
			}
		}
		size += len(jobs[i].Payload) + len(jobs[i].Meta)
	}
	return valid.Batch(len(jobs), size)
}

// openJob is the inverse of sealJobs for one job. It reports whether any of the job's payloads is stale.
func (c *Client) openJob(ctx context.Context, job store.Body) (opened store.Body, stale bool, err error) {
	err = convertPayloads(&job, func(key string, stored []byte) ([]byte, error) {
		plain, isStale, err := c.openAndCheck(ctx, "payload", key, stored)
		stale = stale || isStale
		return plain, err
	})
	return job, stale, err
}

// convertPayloads replaces a job's payload, and those of the [OnFailure] jobs in its metadata.
func convertPayloads(job *store.Body, convert func(key string, payload []byte) ([]byte, error)) (err error) {
	job.Payload, err = convert(job.Key, job.Payload)
	if err != nil || !flow.MayHaveHook(job) {
		return err
	}
	links, err := flow.LinksOf(job)
	if err != nil || links.OnFailure == nil {
		return err
	}
	hook := links.OnFailure.Spec()
	if err := convertPayloads(&hook.Body, convert); err != nil {
		return fmt.Errorf("on-failure: %w", err)
	}
	links.OnFailure = new(flow.JobOf(&hook))
	return links.Write(job)
}

// keysOfSealed maps each sealed payload of a job and its hooks, without its envelope, to the key of its job.
func keysOfSealed(job store.Body) map[string]string {
	keys := map[string]string{}
	_ = convertPayloads(&job, func(key string, payload []byte) ([]byte, error) { // Damaged links have no payload.
		if sealed, err := envelope.Unwrap(payload); err == nil {
			keys[string(sealed)] = key
		}
		return payload, nil
	})
	return keys
}

// requireSealing locks out the versions of weir that would give a sealed payload to a handler.
func (c *Client) requireSealing(ctx context.Context, tx Tx) error {
	if c.codec == nil {
		return nil
	}
	return c.flows.Require(ctx, tx)
}

// opensAlike reports whether two stored values have the same plain text. A codec need not seal it the same way twice.
func (c *Client) opensAlike(ctx context.Context, field, key string, a, b []byte) (bool, error) {
	plainA, errA := c.open(ctx, field, key, a)
	plainB, errB := c.open(ctx, field, key, b)
	err := cmp.Or(errA, errB)
	return err == nil && bytes.Equal(plainA, plainB), err
}
