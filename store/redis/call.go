package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/store"
)

const (
	// A call that the server refuses for the moment is tried again, at this interval and this many times.
	retryEvery = 50 * time.Millisecond
	maxRetries = 100

	replicaTimeout = 2 * time.Second

	// A script's command is its verb, the script, the number of its keys, and then the keys.
	firstKeyPosition = 3
	scriptKeyCount   = 2
)

// call is one run of a script.
type call struct {
	script   script
	args     []any   // the whole EVALSHA command
	earlier  []*call // calls of the same script, to run first on the same connection
	replicas int     // how many replicas must have the call's writes before it returns
	sent     onceCmd // of an earlier call, its latest attempt
}

// call begins a call of the script that has a name. More arguments can be added to it.
func (p *partition) call(name string, args ...any) *call {
	return p.callOf(scripts()[name]).add(args...)
}

// callOf begins a call with the keys and arguments that lua/lib/call.lua reads.
func (p *partition) callOf(s script) *call {
	c := &call{script: s, args: make([]any, 0, 32)}
	c.add("evalsha", s.hash, scriptKeyCount, p.root+"meta", p.root+"none")
	return c.add(store.CurrentFormat, p.now(), p.origin, p.packed)
}

func (c *call) add(args ...any) *call {
	c.args = append(c.args, args...)
	return c
}

// reserve adds an argument whose value is not known yet, and returns its index in c.args.
func (c *call) reserve() int {
	c.args = append(c.args, nil)
	return len(c.args) - 1
}

// run makes a call, passes its notices to this process's watchers, and returns the rest of its reply.
func (p *partition) run(ctx context.Context, c *call) (reply, error) {
	for retries := 0; ; retries++ {
		if p.closed.Load() {
			return nil, store.ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return nil, noEffectError{err}
		}
		r, err := p.send(ctx, c, false)
		if goredis.HasErrorPrefix(err, "NOSCRIPT") {
			r, err = p.send(ctx, c, true)
		}
		if err == nil {
			for notices := r.list(); len(notices) > 0; {
				p.Announce(notices.text())
			}
			return r, nil
		}

		if cluster, isCluster := p.client.(*goredis.ClusterClient); isCluster {
			cluster.ReloadState(ctx)
		}
		if !isTransient(err) || retries == maxRetries {
			return nil, translate(err)
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return nil, noEffectError{fmt.Errorf("%w: %w", ctx.Err(), err)}
		}
	}
}

// onceCmd is a command that the client must not send again when it gets no reply, as it otherwise would.
type onceCmd struct{ *goredis.Cmd }

func (onceCmd) NoRetry() bool { return true }

// command returns the call as EVALSHA or, for a server that does not know the script yet, as EVAL with its text.
func (c *call) command(ctx context.Context, withText bool) onceCmd {
	args := c.args
	if withText {
		args = append([]any{"eval", c.script.text}, args[2:]...)
	}
	cmd := onceCmd{goredis.NewCmd(ctx, args...)}
	cmd.SetFirstKeyPos(firstKeyPosition)
	return cmd
}

// earlierReply returns the reply to an earlier call of a call that has been made, without its notices.
func (c *call) earlierReply() reply {
	fields, _ := c.sent.Val().([]any)
	r := reply(fields)
	r.skip()
	return r
}

// send makes one attempt at a call.
func (p *partition) send(ctx context.Context, c *call, withText bool) (reply, error) {
	cmd := c.command(ctx, withText)
	var err error
	if len(c.earlier) == 0 && c.replicas == 0 {
		err = p.client.Process(ctx, cmd)
	} else {
		err = p.sendPipeline(ctx, c, cmd, withText)
	}
	r, _ := cmd.Val().([]any)
	return r, err
}

// sendPipeline sends a call that has several commands in one round trip, on one connection. WAIT covers only the
// writes of its own connection, and a failover must not come between a call and its earlier calls.
func (p *partition) sendPipeline(ctx context.Context, c *call, cmd onceCmd, withText bool) error {
	server := p.client
	if cluster, isCluster := server.(*goredis.ClusterClient); isCluster {
		primary, err := cluster.MasterForKey(ctx, p.root)
		if err != nil {
			return noEffectError{err}
		}
		server = primary
	}
	// A pipeline's Process only queues a command, and cannot fail.
	pipe := server.Pipeline()
	for _, earlier := range c.earlier {
		earlier.sent = earlier.command(ctx, withText)
		_ = pipe.Process(ctx, earlier.sent)
	}
	_ = pipe.Process(ctx, cmd)
	if c.replicas == 0 {
		_, err := pipe.Exec(ctx)
		return cmp.Or(cmd.Err(), err)
	}

	wait := pipe.Do(ctx, "wait", c.replicas, replicaTimeout.Milliseconds())
	_, _ = pipe.Exec(ctx) // Each command has its own error.
	if err := cmd.Err(); err != nil {
		return err
	}
	confirmed, err := wait.Int()
	if err != nil {
		// The error is not wrapped, or it would be taken for a refusal of the script.
		return errors.New("cannot wait for replicas: " + err.Error())
	}
	if confirmed < c.replicas {
		return fmt.Errorf("only %d of %d replicas had them after %v", confirmed, c.replicas, replicaTimeout)
	}
	return nil
}

// transientCodes are the errors with which a server refuses a call while it starts, changes its role or moves a
// partition.
var transientCodes = []string{"TRYAGAIN", "MOVED", "ASK", "CLUSTERDOWN", "LOADING", "READONLY", "MASTERDOWN"}

func isTransient(err error) bool {
	return slices.ContainsFunc(transientCodes, func(code string) bool { return goredis.HasErrorPrefix(err, code+" ") })
}

// noEffectError marks the failure of a call that is known to have changed nothing.
type noEffectError struct{ error }

func (e noEffectError) Unwrap() error { return e.error }

// mayHaveRun reports whether a call that failed could have taken effect.
func mayHaveRun(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return false
	}
	if refusal, ok := errors.AsType[goredis.Error](err); ok {
		// The server names the script only if it failed after it had begun.
		return strings.Contains(refusal.Error(), "user_script")
	}
	if errors.Is(err, store.ErrClosed) || errors.Is(err, goredis.ErrPoolTimeout) {
		return false
	}
	return !errors.As(err, new(noEffectError))
}

// translate turns the errors of weir's scripts into the errors of package store, and explains some others.
func translate(err error) error {
	switch {
	case goredis.HasErrorPrefix(err, "WEIRSTALE"):
		return store.ErrStale
	case goredis.HasErrorPrefix(err, "WEIRCONFLICT"):
		return noEffectError{store.ErrConflict}
	case goredis.HasErrorPrefix(err, "WEIRBARRED"):
		return noEffectError{store.ErrBarred}
	case goredis.HasErrorPrefix(err, "WEIRFORMAT"):
		detail := strings.TrimPrefix(err.Error(), "WEIRFORMAT")
		return noEffectError{fmt.Errorf("%w:%s; upgrade weir", store.ErrNewerFormat, detail)}
	case goredis.IsOOMError(err):
		return fmt.Errorf("the Redis server is full; raise its maxmemory, "+
			"or let workers catch up and keep fewer finished jobs: %w", err)
	case errors.Is(err, goredis.ErrClosed):
		return fmt.Errorf("%w: %w", store.ErrClosed, err)
	default:
		return err
	}
}
