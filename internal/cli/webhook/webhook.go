// Package webhook delivers jobs as HTTP POST requests, signed according to the Standard Webhooks specification.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
)

const (
	// defaultTimeout applies to a job that has no timeout of its own.
	defaultTimeout = 30 * time.Second
	// defaultSlowdown is how long a key waits after a 429, 502 or 504 that has no Retry-After header.
	defaultSlowdown = 5 * time.Second
	// maxDelay caps the value of a Retry-After header.
	maxDelay = 24 * time.Hour
	// maxErrorBody is how much of a failure's body goes into the job's error.
	maxErrorBody = 4 << 10

	// The specification allows secrets of these sizes.
	minSecretBytes = 24
	maxSecretBytes = 64
)

// ErrGone means that the endpoint wants no more deliveries.
var ErrGone = errors.New("the endpoint has answered 410 Gone, so it wants no more jobs")

// ErrSecret means that no secret was given, or that a secret is malformed.
var ErrSecret = errors.New("a secret is whsec_ and then 24 to 64 random bytes in base64")

// ErrNotSent is wrapped by the error of a request for which this machine had no socket, port or memory to spare.
var ErrNotSent = errors.New("cannot open a connection")

// A NoAnswerError means that the receiver could not be reached, or broke off.
type NoAnswerError struct{ error }

func (e NoAnswerError) Unwrap() error { return e.error }

// A Sender delivers jobs to one URL, which no job can change.
type Sender struct {
	// DiscardBody makes Send return no body. Any 2xx answer is then a success, even if its body is cut off or too
	// large.
	DiscardBody bool

	url    string
	keys   [][]byte
	client *http.Client

	slowdowns slowdowns
}

// New returns a sender. secrets holds one or more secrets, separated by spaces. Requests are signed with all of them.
func New(address, secrets string, concurrency int) (*Sender, error) {
	if !isHTTPURL(address) {
		return nil, errors.New("the URL must begin with http:// or https://, and name a host")
	}
	keys, err := parseSecrets(secrets)
	if err != nil {
		return nil, err
	}
	// Go loads the system's certificates only once. If no file descriptor is free at that moment, every later request
	// fails, so load them now.
	_, _ = x509.SystemCertPool()

	client := &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			MaxIdleConnsPerHost: concurrency,
			IdleConnTimeout:     4 * time.Second,
			ForceAttemptHTTP2:   true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Sender{url: address, keys: keys, client: client}, nil
}

func isHTTPURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// parseSecrets returns the signing keys, of which there must be at least one.
func parseSecrets(secrets string) ([][]byte, error) {
	var keys [][]byte
	for secret := range strings.FieldsSeq(secrets) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) < minSecretBytes || len(key) > maxSecretBytes {
			return nil, ErrSecret
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, ErrSecret
	}
	return keys, nil
}

func (s *Sender) sign(id, timestamp string, body []byte) string {
	var signatures []string
	for _, key := range s.keys {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	return strings.Join(signatures, " ")
}

// Send delivers a job. It returns the whole body of a 2xx answer, or else the error that the job's handler should
// return.
func (s *Sender) Send(ctx context.Context, run *weir.Run) ([]byte, error) {
	if wait := s.slowdowns.take(run); wait > 0 {
		return nil, weir.SnoozeKey(wait)
	}
	if _, has := ctx.Deadline(); !has {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, defaultTimeout, fmt.Errorf("no answer within %v", defaultTimeout))
		defer cancel()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(run.Payload))
	if err != nil {
		return nil, err
	}
	req.Header = s.header(run)
	if err := addRelations(ctx, req.Header, run); err != nil {
		return nil, err
	}
	reply, err := s.client.Do(req)
	if err != nil {
		return nil, requestError(err)
	}
	defer func() { _ = reply.Body.Close() }()
	switch {
	case reply.StatusCode/100 != 2:
		return nil, s.statusError(run, reply)
	case s.DiscardBody:
		_, _ = io.CopyN(io.Discard, reply.Body, weir.MaxResult) // so that the connection can be used again
		return nil, nil
	}
	return readBody(reply)
}

func requestError(err error) error {
	// A url.Error would put the URL, and any secret in it, into the job's error.
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if cause := shortage(err); cause != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, cause)
	}
	return NoAnswerError{fmt.Errorf("POST: %w", err)}
}

// readBody returns all of the body of a success, or an error.
func readBody(reply *http.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(reply.Body, weir.MaxResult+1))
	switch {
	case len(body) > weir.MaxResult:
		return nil, TooLarge()
	case err != nil:
		return nil, cutOffError(reply, body, err)
	case endsWithConnection(reply) && isUnfinishedJSON(reply, body):
		return nil, cutOffError(reply, body, errors.New("its JSON is unfinished"))
	}
	return body, nil
}

func cutOffError(reply *http.Response, body []byte, cause error) error {
	return NoAnswerError{fmt.Errorf("%s, but the body was cut off after %d bytes: %w", reply.Status, len(body), cause)}
}

// TooLarge returns the error for a body that does not fit a result. It is permanent,
// since the receiver has done the job, and would do it again only to give the same answer.
func TooLarge() error {
	return weir.Permanent(fmt.Errorf("the job was delivered, but the answer does not fit a result of %d bytes; "+
		"have the receiver answer with a reference, or give weir work --no-result", weir.MaxResult))
}

// endsWithConnection reports whether a body has no length and no framing, so that
// HTTP cannot tell a truncated body from a complete one.
func endsWithConnection(reply *http.Response) bool {
	return reply.ProtoMajor == 1 && reply.ContentLength < 0 && len(reply.TransferEncoding) == 0 && !reply.Uncompressed
}

func isUnfinishedJSON(reply *http.Response, body []byte) bool {
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type")) // a malformed type is not JSON
	if !strings.HasSuffix(mediaType, "json") {
		return false
	}
	err := json.NewDecoder(bytes.NewReader(body)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}

func (s *Sender) header(run *weir.Run) http.Header {
	// A receiver may drop an id that it has seen, and job ids can repeat between stores, so the time is part of the id.
	id := fmt.Sprintf("job_%d_%d", run.ID, run.CreatedAt.UnixMicro())
	now := strconv.FormatInt(time.Now().Unix(), 10)
	h := http.Header{}
	h.Set("Content-Type", "application/json")
	h.Set("User-Agent", "weir")
	h.Set("Webhook-Id", id)
	h.Set("Webhook-Timestamp", now)
	h.Set("Webhook-Signature", s.sign(id, now, run.Payload))
	h.Set("Weir-Job-Id", strconv.FormatInt(run.ID, 10))
	h.Set("Weir-Attempt", strconv.Itoa(run.Attempt))
	h.Set("Weir-Kind", url.PathEscape(run.Kind))
	h.Set("Weir-Queue", url.PathEscape(run.Queue))
	h.Set("Weir-Key", url.PathEscape(run.Key))
	if !run.Tick.IsZero() {
		h.Set("Weir-Tick", run.Tick.Format(time.RFC3339Nano))
	}
	for _, name := range []string{"traceparent", "tracestate"} {
		if value := run.Meta[name]; value != "" && isPrintableASCII(value) {
			h.Set(name, value)
		}
	}
	return h
}

func isPrintableASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}

// statusError turns an answer other than 2xx into the error that the job's handler should return.
func (s *Sender) statusError(run *weir.Run, reply *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(reply.Body, maxErrorBody)) // if this fails, the status alone will do
	err := errors.New(strings.TrimSpace(reply.Status + "\n" + string(text)))
	delay := retryAfter(reply.Header.Get("Retry-After"))
	switch reply.StatusCode {
	case http.StatusGone:
		return errors.Join(ErrGone, weir.Snooze(0))
	case http.StatusUnprocessableEntity:
		return weir.Permanent(err)
	case http.StatusTooManyRequests:
		return weir.SnoozeKey(cmp.Or(delay, defaultSlowdown))
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		s.slowdowns.add(run, cmp.Or(delay, defaultSlowdown))
	}
	if delay > 0 {
		return weir.RetryAfter(delay, err)
	}
	return err
}

// retryAfter parses a Retry-After header. It returns 0 if the header is missing, malformed or in the past.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxDelay)
	}
	at, _ := http.ParseTime(header)
	return min(max(0, time.Until(at)), maxDelay)
}
