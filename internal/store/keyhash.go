package store

import (
	"crypto/sha256"
	"fmt"
)

// HashOfKey returns a short text that stands for a key, in a record that must not hold the key itself.
func HashOfKey(key string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(key))) }
