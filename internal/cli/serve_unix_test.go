//go:build unix

package cli

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testserver"
)

// address waits for the process to say where it listens.
func (p *process) address() string {
	p.Helper()
	pattern := regexp.MustCompile(`at (https?://[\d.:]+)`)
	p.until("its address", func() bool { return pattern.MatchString(p.String()) })
	return pattern.FindStringSubmatch(p.String())[1]
}

func (s site) serve(args ...string) *process {
	return s.start(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
}

// call returns the body of the answer to a GET or, if there is a body, a POST.
func (s site) call(url, body string) string {
	s.Helper()
	req, _ := http.NewRequest(map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], url, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/graphql") // which only /admin looks at
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		s.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	text, _ := io.ReadAll(reply.Body)
	return string(text)
}

// script runs one of the project's scripts in another language.
func (s site) script(env []string, program, path string, args ...string) *process {
	s.Helper()
	path, _ = filepath.Abs("../../" + path)
	return s.interpret(env, program, path, args...)
}

// editedScript runs a copy of such a script, in which some text has been replaced.
func (s site) editedScript(env []string, program, path, old, replacement string, args ...string) {
	s.Helper()
	text, err := os.ReadFile("../../" + path)
	if err != nil || !strings.Contains(string(text), old) {
		s.Fatalf("%s lacks %q: %v", path, old, err)
	}
	s.write(filepath.Base(path), strings.Replace(string(text), old, replacement, 1))
	s.interpret(env, program, filepath.Base(path), args...)
}

func (s site) interpret(env []string, program, path string, args ...string) *process {
	s.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testserver.Require(s, fmt.Errorf("%s: %w", program, testserver.ErrMissing))
	}
	cmd := s.command(program, append([]string{path}, args...)...)
	cmd.Env = append(cmd.Env, env...)
	return s.launch(cmd)
}

func TestAMissingTokenNamesItsVariable(t *testing.T) {
	s := newSite(t)
	s.write("tokens", "secret-of-the-readers read\n")
	p := s.start("stats", "--store", s.serve("--tokens", "tokens").address())
	p.exits(1)
	p.says("takes the secret from WEIR_TOKEN")
}

func TestATokenThatCanOnlyEnqueueWaitsForItsJob(t *testing.T) {
	s := newSite(t)
	s.write("tokens", "secret-of-the-producers enqueue echo\n")
	producer := "WEIR_TOKEN=secret-of-the-producers weir --store " + s.serve("--tokens", "tokens").address()
	s.start("work", "echo", "--", "cat")
	if got := s.sh(producer + " add echo '[1]' --unique u --unique-for 1h --wait=1m"); strings.TrimSpace(got) != "[1]" {
		t.Errorf("the result is %q", got)
	}
	for _, command := range []string{" show 1", " add echo --unique u --wait=1m"} {
		if got := s.sh(producer + command + " 2>&1 || true"); !strings.Contains(got, `lacks the role "read"`) {
			t.Errorf("%s: %s", command, got)
		}
	}
}

func TestWorkersInOtherLanguagesOutlastTheirServer(t *testing.T) {
	for program, path := range map[string]string{"python3": "examples/workers/worker.py", "node": "examples/workers/worker.mjs"} {
		t.Run(program, func(t *testing.T) {
			s := newSite(t)
			s.write("tokens", "# the workers\r\nsecret-of-the-workers work sum\r\n")
			first := s.serve("--tokens", "tokens")
			s.script([]string{"WEIR_STORE=" + first.address(), "WEIR_TOKEN=secret-of-the-workers"}, program, path, "sum")
			if got := s.sh(`weir add sum '[1,2,3]' --wait=1m`); strings.ReplaceAll(got, " ", "") != `{"sum":6}`+"\n" {
				t.Errorf("the result is %s", got)
			}

			first.kill()
			s.sh(`weir add sum '"no numbers"' --attempts 2 --backoff 0s; seq 200 | sed 's/.*/[&]/' | weir add sum --from - --format jsonl`)
			s.start("serve", "--tokens", "tokens", "--listen", strings.TrimPrefix(first.address(), "http://"))
			s.until("all have ended", func() bool { return strings.Contains(s.sh("weir stats --json"), `"succeeded":201,"failed":1`) })
			s.wantJob(2, weir.Failed, 2)
		})
	}
}

func TestWebhooksAreVerifiedByTheReferenceLibrary(t *testing.T) {
	s := newSite(t)
	if _, err := os.Stat("../../scripts/node/node_modules"); err != nil {
		testserver.Require(t, fmt.Errorf("standardwebhooks: %w", testserver.ErrMissing))
	}
	secret := func(letter string) string {
		return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
	}
	url := s.script(nil, "node", "scripts/node/receiver.js", secret("a")).address() + "/hook"
	work := func(secrets string) string {
		return s.sh(fmt.Sprintf(`WEIR_WEBHOOK_SECRET='%s' weir work hook --drain -c 1 --url %s 2>&1 || echo exit $?`, secrets, url))
	}
	s.sh(`weir add hook '{ "Url" : "http://elsewhere" }' --key 'é a/b'
		weir add hook '{"status":422}'
		weir add hook '{"status":503,"Retry-After":"3600"}'
		weir add hook '{"status":307,"Location":"/other"}' --attempts 1`)
	work(secret("b") + " " + secret("a"))
	if got, want := string(s.jobs()[0].Result), `{"body":"{ \"Url\" : \"http://elsewhere\" }","key":"é a/b","path":"/hook"}`; got != want {
		t.Errorf("the result is %s, want %s", got, want)
	}
	s.wantJob(2, weir.Failed, 1)
	s.wantJob(3, weir.Scheduled, 1)
	s.wantJob(4, weir.Failed, 1)

	s.sh(`weir add hook --attempts 1`)
	if out := work(secret("b")); !strings.Contains(out, "401 Unauthorized") {
		t.Errorf("with another secret:\n%s", out)
	}
	s.sh(`weir add hook '{"status":429,"Retry-After":"3600"}' --key slow; weir add hook '{"status":410}'`)
	if out := work(secret("a")); !strings.Contains(out, "410 Gone") || !strings.HasSuffix(out, "exit 1\n") {
		t.Errorf("for an endpoint that is gone:\n%s", out)
	}
	s.wantJob(6, weir.Ready, 0)
	s.wantJob(7, weir.Ready, 0)
	if out := s.sh("weir show 6"); !strings.Contains(out, `snoozed key "slow"`) {
		t.Errorf("after a 429:\n%s", out)
	}
}

func TestAKilledServerFailsItsTaskAndRunsTheOthers(t *testing.T) {
	s := newSite(t)
	s.sh(`seq 40000 | weir add n --from - --format jsonl >/dev/null; weir pause weir.tasks`)
	first := s.serve()
	admin, answers := first.address()+"/admin", make(chan string)
	for range 2 {
		go func() { answers <- s.call(admin, `mutation { backup(input: {destination: "."}) { taskId } }`) }()
	}
	if both := <-answers + <-answers; !strings.Contains(both, "0x9c41") || !strings.Contains(both, "0x9c42") {
		t.Fatalf("the answers are %s", both)
	}
	files := func(pattern string) int {
		found, _ := filepath.Glob(filepath.Join(s.dir, "weir-exports", pattern))
		return len(found)
	}
	s.sh("weir resume weir.tasks")
	s.until("the first has begun", func() bool { return files(".*") == 1 })
	first.kill()
	if n := files("weir-*"); n != 0 {
		t.Fatalf("%d files have their final names", n)
	}

	admin = s.serve().address() + "/admin"
	s.until("the second has succeeded", func() bool {
		return s.call(admin, `{ a: task(input: {id: "0x9c41"}) { status } b: task(input: {id: "0x9c42"}) { status kind } }`) ==
			`{"data":{"a":{"status":"Failed"},"b":{"status":"Success","kind":"Backup"}}}`+"\n"
	})
	if out := s.sh("weir import weir-exports/weir-backup-*-0x9c42.jsonl.gz --dry-run"); files("*") != 1 || !strings.Contains(out, "40000 jobs") {
		t.Errorf("there are %d files, and %s", files("*"), out)
	}
}

func TestAStoppingServerAnswersItsWaits(t *testing.T) {
	s := newSite(t)
	server, answer := s.serve(), make(chan string)
	go func() { answer <- s.call(server.address()+"/v1/jobs?wait=5m", `{"kind":"mail"}`) }()
	s.until("it is counted", func() bool {
		return strings.Contains(s.call(server.address()+"/metrics", ""), `weir_jobs{queue="mail",state="ready"} 1`)
	})
	server.signal(syscall.SIGTERM)
	if got := <-answer; !strings.Contains(got, `"state":"ready"`) {
		t.Errorf("the answer is %s", got)
	}
	server.exits(0)

	worker := s.start("work", "mail", "--metrics", "127.0.0.1:0", "--", "true")
	s.until("a worker has counted it", func() bool {
		return strings.Contains(s.call(worker.address()+"/metrics", ""), `weir_job_events_total{event="succeeded",queue="mail"} 1`)
	})
	if got := s.call(worker.address()+"/healthz", ""); !strings.Contains(got, `{"status":"ok"}`) {
		t.Errorf("a worker's /healthz answers %q", got)
	}
}

func TestServingHTTPS(t *testing.T) {
	s := newSite(t)
	example := httptest.NewTLSServer(nil) // for its certificate, which is for 127.0.0.1
	example.Close()
	key, err := x509.MarshalPKCS8PrivateKey(example.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: example.Certificate().Raw})))
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	reply, err := example.Client().Get(s.serve("--tls-cert", "cert.pem", "--tls-key", "key.pem").address() + "/readyz")
	if err != nil || reply.StatusCode != http.StatusOK || reply.TLS == nil || reply.Body.Close() != nil {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestTheDemoServesALivelyDashboard(t *testing.T) {
	s, temporary := newSite(t), t.TempDir()
	cmd := s.command("weir", "demo", "--serve", "--listen", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, "TMPDIR="+temporary)
	demo := s.launch(cmd)
	if page := s.call(demo.address(), ""); !strings.Contains(page, "<title>weir</title>") {
		t.Errorf("the page is %s", page)
	}
	s.until("the tenant that floods has had a job run", func() bool {
		return strings.Contains(s.call(demo.address()+"/v1/jobs?queue=webhooks&key=maple&state=succeeded&limit=1", ""), `"status":200`)
	})
	demo.signal(syscall.SIGINT)
	demo.exits(0)
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
