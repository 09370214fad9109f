package weirprom_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/store/memory"
)

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func promtool(t *testing.T, args ...string) {
	path, err := testserver.Promtool()
	testserver.Require(t, err)
	if output, err := exec.Command(path, args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}

func TestAlertRules(t *testing.T) {
	promtool(t, "check", "rules", "../deploy/alerts.yml")
	promtool(t, "test", "rules", "../deploy/alerts_test.yml")
}

func TestEachAlertIsTestedAndExplained(t *testing.T) {
	tests, page := readFile(t, "../deploy/alerts_test.yml"), readFile(t, "../docs/production.md")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readFile(t, "../deploy/alerts.yml"), -1)
	if len(alerts) == 0 {
		t.Fatal("found no alert")
	}
	for _, alert := range alerts {
		if name := alert[1]; !strings.Contains(tests, "alertname: "+name+"\n") || !strings.Contains(page, "`"+name+"`") {
			t.Errorf("%s needs a test in which it fires, and a row in docs/production.md", name)
		}
	}
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(readFile(t, "../deploy/grafana.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{"record": "query", "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")})
		}
	}
	text, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	if err != nil || len(rules) == 0 {
		t.Fatalf("found %d queries: %v", len(rules), err)
	}
	path := filepath.Join(t.TempDir(), "rules.json")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", "--lint=none", path)
}

// The store has one job that has not run, so this also shows that the series exist from the start.
func TestDeployedFilesUseOnlySeriesThatExist(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memory.New(), nil)
		s.add(1, "mail", "")
		scraped := s.scrape()
		for _, path := range []string{"../deploy/alerts.yml", "../deploy/grafana.json", "../deploy/kubernetes.yml", "../docs/production.md"} {
			text := strings.ReplaceAll(readFile(t, path), `\"`, `"`)
			names := regexp.MustCompile(`\bweir_\w+`).FindAllString(text, -1)
			if len(names) == 0 {
				t.Errorf("%s names no metric", path)
			}
			for _, name := range names {
				if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(scraped) {
					t.Errorf("%s: there is no metric %s", path, name)
				}
			}
			for _, matcher := range regexp.MustCompile(`(event|state)=~?"([^"]+)"`).FindAllStringSubmatch(text, -1) {
				for value := range strings.SplitSeq(matcher[2], "|") {
					if label := matcher[1] + `="` + value + `"`; !strings.Contains(scraped, label) {
						t.Errorf("%s: no series has %s", path, label)
					}
				}
			}
		}
	})
}
