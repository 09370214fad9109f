//go:build unix

package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
)

// TestScriptsWithATenantsToken runs those in which $ADMIN, $ACME and $PRODUCER are tokens of one server.
func TestScriptsWithATenantsToken(t *testing.T) {
	runScripts(t, scriptsIn("testdata/token"), func(env *testscript.Env) error {
		tokens, err := server.ParseTokens(`
			the-secret-of-admin admin name=ann
			the-secret-of-acme admin name=acme-api key=acme
			the-secret-of-producer enqueue key=acme`)
		if err != nil {
			return err
		}
		handler, err := server.New(memory.New(), &server.Config{Tokens: tokens})
		srv := httptest.NewServer(handler)
		env.Defer(srv.Close)
		env.Setenv("WEIR_STORE", srv.URL)
		for _, name := range []string{"admin", "acme", "producer"} {
			env.Setenv(strings.ToUpper(name), "the-secret-of-"+name)
		}
		return err
	})
}

func TestTheAccessLogGoesOnInANewFileAfterSIGHUP(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	server := newSite(t).serve("--access-log", path)
	get := func(route string) {
		t.Helper()
		reply, err := http.Get(server.address() + route)
		if err != nil || reply.Body.Close() != nil {
			t.Fatal(err)
		}
	}
	get("/healthz")
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	server.signal(syscall.SIGHUP)
	server.says("reopened the access log")
	get("/v1/jobs/7")
	server.signal(syscall.SIGTERM)
	server.exits(0)

	log, err := os.ReadFile(path)
	if !strings.Contains(string(log), `"method":"GET","path":"/v1/jobs/7","status":404`) {
		t.Errorf("the new file has %s, or %v", log, err)
	}
}
