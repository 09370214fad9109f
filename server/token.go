package server

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Role is something that a token may do.
type Role string

// The roles.
const (
	Read    Role = "read"    // see jobs, queues, schedules and workers
	Enqueue Role = "enqueue" // add jobs
	Work    Role = "work"    // run jobs, and see their queues' counts
	Admin   Role = "admin"   // all of that, and change or delete anything
	Metrics Role = "metrics" // read /metrics, which has no payloads
)

var allRoles = []Role{Read, Enqueue, Work, Admin, Metrics}

// Token is a secret that a request gives as "Authorization: Bearer SECRET", and what it may then do.
type Token struct {
	// Secret is 16 or more characters of printable ASCII, with no space.
	Secret string
	Roles  []Role
	// Queues confines the token to these queues. Nil means all queues. [New] refuses a list that
	// is empty but not nil, and from [Config.Authenticate] such a list denies access.
	Queues []string
	// Key confines the token to the jobs of one tenant. Nil means all tenants. Such a token can do what its
	// roles allow with those jobs, but cannot work or change settings. [New] refuses a key that is empty,
	// and from [Config.Authenticate] such a key denies access.
	Key *string
	// Name says whose token it is, in the audit log and the access log. Several tokens can have the same.
	Name string
}

const minSecret = 16

// internalQueuePrefix begins the names of the queues for the server's tasks.
const internalQueuePrefix = "weir."

// rights returns a copy of the token without its secret.
func (t *Token) rights() Token {
	rights := Token{Roles: slices.Clone(t.Roles), Queues: slices.Clone(t.Queues), Name: t.Name}
	if t.isTenant() {
		rights.Key = new(*t.Key)
	}
	return rights
}

// identity is the same for two tokens only if they differ in nothing but their secrets.
func (t *Token) identity() string {
	return fmt.Sprintf("%q %q %t %q %q", t.Roles, t.Queues, t.isTenant(), orZero(t.Key), t.Name)
}

// isTenant reports whether the token is confined to one tenant.
func (t *Token) isTenant() bool { return t.Key != nil }

// isConfined reports whether the token is confined to one tenant, or to some queues.
func (t *Token) isConfined() bool { return t.isTenant() || len(t.Queues) > 0 }

// has reports whether the token has a role for the jobs of all tenants.
func (t *Token) has(role Role) bool { return t.hasForOwn(role) && !t.isTenant() }

// hasForOwn reports whether the token has a role, if only for the jobs of its tenant.
func (t *Token) hasForOwn(role Role) bool {
	return slices.Contains(t.Roles, role) || slices.Contains(t.Roles, Admin)
}

func (t *Token) onlyReadsMetrics() bool {
	return !slices.ContainsFunc(t.Roles, func(role Role) bool { return role != Metrics })
}

func (t *Token) reaches(queue string) bool {
	return len(t.Queues) == 0 || slices.Contains(t.Queues, queue)
}

// isOwner reports whether the token may do anything to any queue.
func (t *Token) isOwner() bool { return t.has(Admin) && len(t.Queues) == 0 }

// may returns why the token cannot act in a role on some queues, or nil. It refuses every tenant's token, so
// code that knows nothing of tenants cannot let one through.
func (t *Token) may(role Role, queues ...string) error {
	if t.isTenant() {
		return errTenantToken
	}
	return t.mayForOwn(role, queues...)
}

// mayForOwn is like may, but lets a tenant's token through. The caller must keep it to that tenant's jobs.
func (t *Token) mayForOwn(role Role, queues ...string) error {
	if !t.hasForOwn(role) {
		return fmt.Errorf("%w: the token lacks the role %q", store.ErrDenied, role)
	}
	for _, queue := range queues {
		ownerOnly := role != Read && strings.HasPrefix(queue, internalQueuePrefix)
		if !t.reaches(queue) || (ownerOnly && !t.isOwner()) {
			return fmt.Errorf("%w: the token is not for the queue %.60q", store.ErrDenied, queue)
		}
	}
	return nil
}

// mayEverywhere returns why the token cannot act in a role on all queues at once, or nil.
func (t *Token) mayEverywhere(role Role) error {
	if err := t.may(role); err != nil {
		return err
	}
	if len(t.Queues) > 0 {
		return fmt.Errorf("%w: this takes a token that is not confined to queues", store.ErrDenied)
	}
	return nil
}

func (t *Token) check() error {
	badCharacter := func(r rune) bool { return r <= ' ' || r > '~' }
	unknownRole := func(r Role) bool { return !slices.Contains(allRoles, r) }
	switch {
	case len(t.Secret) < minSecret || strings.ContainsFunc(t.Secret, badCharacter):
		return valid.Errorf("secret", "it must be %d or more characters of printable ASCII, with no space", minSecret)
	case len(t.Roles) == 0 || slices.ContainsFunc(t.Roles, unknownRole):
		return valid.Errorf("roles",
			"give one or more of read, enqueue, work, admin and metrics, with only commas between them")
	case store.IsEmpty(t.Queues):
		return valid.Errorf("queues", "the list is empty, so the token would reach nothing; make it nil for all queues")
	}
	return cmp.Or(
		t.checkConfinement(),
		valid.Each(t.Queues, func(queue *string) error { return valid.Name("queue", *queue) }),
		valid.Key("name", t.Name),
	)
}

func (t *Token) checkConfinement() error {
	switch {
	case slices.Contains(t.Roles, Metrics) && (t.isTenant() || len(t.Queues) > 0):
		return valid.Errorf("roles", "the metrics are of all queues and keys, so that role cannot be confined")
	case !t.isTenant():
		return nil
	case slices.Contains(t.Roles, Work):
		return valid.Errorf("roles", "a worker runs the jobs of all keys, so the role work cannot be confined to one")
	}
	return valid.Name("key", *t.Key)
}
