package server

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/weir/weir/internal/store/valid"
)

// keyring holds a caller for each of a server's tokens. It is indexed by the hashes of the
// secrets, so that the duration of a lookup reveals nothing about a secret.
type keyring struct {
	mu      sync.RWMutex
	callers map[[sha256.Size]byte]*caller
}

// find returns nil if no token has the secret.
func (k *keyring) find(secret string) *caller {
	hash := sha256.Sum256([]byte(secret))
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.callers[hash]
}

func (s *Server) hasTokens() bool { return len(s.config.Tokens) > 0 }

// SetTokens replaces the tokens of a server that was made with some. After an error, the old tokens
// stay in force. If a token is removed or changed, its waits and streams end.
func (s *Server) SetTokens(tokens []Token) error {
	switch {
	case !s.hasTokens():
		return valid.Errorf("tokens", "the server was started without any")
	case len(tokens) == 0:
		return valid.Errorf("tokens", "there are none")
	}

	s.keyring.mu.Lock()
	defer s.keyring.mu.Unlock()
	old := s.keyring.callers
	callers := make(map[[sha256.Size]byte]*caller, len(tokens))
	for i, t := range tokens {
		hash := sha256.Sum256([]byte(t.Secret))
		err := t.check()
		if callers[hash] != nil {
			err = valid.Errorf("secret", "an earlier token has the same")
		}
		if err != nil {
			return fmt.Errorf("token %d: %w", i+1, err)
		}
		c := old[hash]
		if c == nil || c.token.identity() != t.identity() {
			c = s.newAuditedCaller(t)
		}
		callers[hash] = c
	}

	s.keyring.callers = callers
	for hash, c := range old {
		if callers[hash] != c {
			c.revoke()
		}
	}
	return nil
}
