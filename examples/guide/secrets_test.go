package guide

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/weirtest"
)

func newSealingClient(store weir.Store) (*weir.Client, error) {
	var secrets [][]byte
	for text := range strings.SplitSeq(os.Getenv("JOB_SECRETS"), ",") {
		secret, err := hex.DecodeString(text)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	codec, err := weir.AESGCM(secrets...)
	if err != nil {
		return nil, err
	}
	return weir.New(store, &weir.Config{Codec: codec}), nil
}

func newSecret() []byte {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret)
	return secret
}

func TestRotation(t *testing.T) {
	store := memory.New()
	clientWith := func(secrets ...string) *weir.Client {
		t.Setenv("JOB_SECRETS", strings.Join(secrets, ","))
		q, err := newSealingClient(store)
		if err != nil {
			t.Fatal(err)
		}
		return q
	}
	older, newer := hex.EncodeToString(newSecret()), hex.EncodeToString(newSecret())
	receipt, err := sendMail.Enqueue(t.Context(), clientWith(older), Mail{To: "ada@example.com"})
	if err != nil {
		t.Fatal(err)
	}
	if jobs := weirtest.Enqueued(t, clientWith(newer, older), sendMail); jobs[0].Args.To != "ada@example.com" {
		t.Errorf("enqueued %+v", jobs)
	}
	if job, err := clientWith(newer).Get(t.Context(), receipt.ID); err != nil || job.CodecError == nil {
		t.Errorf("without the older secret: %+v, %v", job, err)
	}
}

type secretStore map[string][][]byte

func (s secretStore) Secrets(_ context.Context, tenant string) ([][]byte, error) {
	return s[tenant], nil
}

func TestASecretForEachTenant(t *testing.T) {
	vault := secretStore{"acme": {newSecret()}}
	codec := weir.AESGCMPerKey(func(ctx context.Context, tenant string) ([][]byte, error) {
		return vault.Secrets(ctx, tenant) // the one that seals comes first
	})

	h := weirtest.New(t, &weir.Config{Codec: codec})
	job, err := h.Run(mailer, sendMail.Spec(Mail{To: "ada@example.com"}, weir.Key("acme")))
	if err != nil || job.State != weir.Succeeded {
		t.Fatalf("the job is %s, with %v", job.State, err)
	}
	delete(vault, "acme")
	if job, err := h.Get(t.Context(), job.ID); err != nil || !errors.Is(job.CodecError, weir.ErrCodec) {
		t.Errorf("once the secret is gone: %+v, %v", job, err)
	}
}
