package weir

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/store/valid"
)

// A sealed value is a header, a nonce, the ciphertext and a tag. The header is a version and a random salt, from which
// each value gets an AES key of its own. One AES key would be safe for only 2^32 random nonces, and a busy queue
// seals that many in days.
const (
	aesVersion    = 1
	aesHeaderSize = 1 + 16
	aesSecretSize = 32
)

// AESGCM returns a [Codec] that seals with AES-256-GCM. Each secret is 32 random bytes. The first one seals, and any
// of them opens, so that secrets can be rotated. A value opens only for the [Key] that it was sealed for.
func AESGCM(secrets ...[]byte) (Codec, error) {
	if err := checkSecrets(secrets); err != nil {
		return nil, err
	}
	kept := make([][]byte, len(secrets))
	for i, secret := range secrets {
		kept[i] = bytes.Clone(secret)
	}
	return AESGCMPerKey(func(context.Context, string) ([][]byte, error) { return kept, nil }), nil
}

// AESGCMPerKey is [AESGCM] with other secrets for each tenant. secretsOf is called for every value,
// so it should cache what is slow to get.
func AESGCMPerKey(secretsOf func(ctx context.Context, key string) ([][]byte, error)) Codec {
	return aesCodec{secretsOf: secretsOf}
}

type aesCodec struct {
	secretsOf func(ctx context.Context, key string) ([][]byte, error)
}

func (c aesCodec) Seal(ctx context.Context, key string, plain []byte) ([]byte, error) {
	secrets, err := c.secrets(ctx, key)
	if err != nil {
		return nil, err
	}
	header := make([]byte, aesHeaderSize)
	header[0] = aesVersion
	_, _ = rand.Read(header[1:]) // It never fails.
	aead, err := cipherFor(secrets[0], header)
	if err != nil {
		return nil, err
	}
	return aead.Seal(header, nil, plain, []byte(key)), nil
}

func (c aesCodec) Open(ctx context.Context, key string, sealed []byte) (plain []byte, stale bool, err error) {
	if len(sealed) < aesHeaderSize || sealed[0] != aesVersion {
		return nil, false, errors.New("another codec has sealed it")
	}
	secrets, err := c.secrets(ctx, key)
	if err != nil {
		return nil, false, err
	}
	for i, secret := range secrets {
		aead, err := cipherFor(secret, sealed[:aesHeaderSize])
		if err != nil {
			return nil, false, err
		}
		if plain, err := aead.Open(nil, nil, sealed[aesHeaderSize:], []byte(key)); err == nil {
			return plain, i > 0, nil
		}
	}
	return nil, false, fmt.Errorf("no secret of key %q fits: it has another secret or key, or has been changed", key)
}

func (c aesCodec) secrets(ctx context.Context, key string) ([][]byte, error) {
	secrets, err := c.secretsOf(ctx, key)
	if err == nil {
		err = checkSecrets(secrets)
	}
	if err != nil {
		return nil, fmt.Errorf("get the secrets of key %q: %w", key, err)
	}
	return secrets, nil
}

func checkSecrets(secrets [][]byte) error {
	if len(secrets) == 0 {
		return valid.Errorf("secrets", "there are none")
	}
	for i, secret := range secrets {
		if len(secret) != aesSecretSize {
			return valid.Errorf("secrets", "secret %d has %d bytes, and must have %d; if it is hex or base64, decode it",
				i+1, len(secret), aesSecretSize)
		}
	}
	return nil
}

// cipherFor returns the cipher of the value that has a header.
func cipherFor(secret, header []byte) (cipher.AEAD, error) {
	aesKey, err := hkdf.Key(sha256.New, secret, header, "weir", aesSecretSize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(aesKey)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
