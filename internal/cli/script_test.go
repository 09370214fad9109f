package cli

import (
	"crypto/rand"
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
)

// TestMain also puts this binary on the PATH as "weir".
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"weir": func() { os.Exit(Main(os.Args[1:])) }})
}

// TestScripts runs the transcripts in testdata, each on an empty store.
func TestScripts(t *testing.T) {
	runScripts(t, scriptsIn("testdata"), func(env *testscript.Env) error {
		env.Setenv("WEIR_STORE", filepath.Join(env.WorkDir, "jobs.db"))
		return nil
	})
}

// TestScriptsWithNoStoreNamed runs those that begin without WEIR_STORE.
func TestScriptsWithNoStoreNamed(t *testing.T) {
	runScripts(t, scriptsIn("testdata/nostore"), func(*testscript.Env) error { return nil })
}

// TestScriptsOnPostgres runs them again, and those that are for PostgreSQL alone.
// There $DATABASE is the store's URL without its schema, $SCHEMA.
func TestScriptsOnPostgres(t *testing.T) {
	server, err := testserver.StartPostgres("")
	testserver.Require(t, err)
	t.Cleanup(func() { _ = server.Close() })
	runScripts(t, append(scriptsForEachStore(), scriptsIn("testdata/postgres")...), func(env *testscript.Env) error {
		role, err := server.NewRole()
		env.Setenv("DATABASE", server.URL(role))
		env.Setenv("SCHEMA", role)
		env.Setenv("WEIR_STORE", server.URL(role)+"&schema="+role)
		env.Setenv("PSQL", filepath.Join(server.Bin, "psql"))
		env.Setenv("LD_LIBRARY_PATH", os.Getenv("LD_LIBRARY_PATH"))
		return err
	})
}

// TestScriptsOnRedis runs them again, each in a namespace of its own, and those that are for
// Redis alone. There $SERVER is the store's URL without its namespace.
func TestScriptsOnRedis(t *testing.T) {
	server, err := testserver.StartRedis("", "appendonly yes")
	testserver.Require(t, err)
	t.Cleanup(func() { _ = server.Close() })
	runScripts(t, append(scriptsForEachStore(), scriptsIn("testdata/redis")...), func(env *testscript.Env) error {
		env.Setenv("WEIR_STORE", server.URL()+"&namespace="+rand.Text())
		env.Setenv("SERVER", server.URL())
		return nil
	})
}

// TestScriptsThroughAServer runs them again, each with a server of its own.
func TestScriptsThroughAServer(t *testing.T) {
	runScripts(t, scriptsIn("testdata"), func(env *testscript.Env) error {
		token := server.Token{Secret: rand.Text(), Roles: []server.Role{server.Admin}}
		handler, err := server.New(memory.New(), &server.Config{Tokens: []server.Token{token}})
		srv := httptest.NewServer(handler)
		env.Defer(srv.Close)
		env.Setenv("WEIR_STORE", srv.URL)
		env.Setenv("WEIR_TOKEN", token.Secret)
		return err
	})
}

func scriptsIn(dir string) []string {
	files, _ := filepath.Glob(dir + "/*.txtar") // The pattern is well formed.
	return files
}

// scriptsForEachStore returns the transcripts that run again on PostgreSQL and Redis. A short run has a few, which
// open, fill, work off and move a store. The conformance suite shows that stores agree on the rest.
func scriptsForEachStore() []string {
	if !testing.Short() {
		return scriptsIn("testdata")
	}
	var files []string
	for _, name := range []string{"add", "export", "migrate", "secret", "serve", "signal", "wait"} {
		files = append(files, "testdata/"+name+".txtar")
	}
	return files
}

func runScripts(t *testing.T, files []string, setStore func(*testscript.Env) error) {
	testscript.Run(t, testscript.Params{
		Files:               files,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return setStore(env)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "orders": drainOrders},
	})
}

// exits is the script command "exits STATUS PROGRAM [ARG...]".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
