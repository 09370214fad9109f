package archive

import (
	"bytes"
	"strings"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

const (
	when      = `"2020-01-01T00:00:00Z"`
	body      = `"kind":"k","queue":"q","payload":"{}"`
	plainJob  = body + `,"max_attempts":3,"created_at":` + when
	heldJob   = plainJob + `,"state":"scheduled","run_at":"2149-01-01T00:00:00Z"`
	future    = `{` + body + `,"attempts":1}`
	callStep  = `{"name":"step 1 c","value":"{\"type\":\"call\",\"token\":\"T\"}\n","at":` + when + `}`
	openGroup = `{"group":{"name":"g","total":0,"created_at":` + when + `}}`
)

// flowSamples are valid files that have links.
var flowSamples = []string{
	`{"job":{"id":"1",` + heldJob + `,"links":{"after":["2","7"]},"told":[{"id":"7","state":"succeeded","result":"1"}]}}
{"job":{"id":"2",` + plainJob + `,"state":"ready","costs":{"l":2},"links":{"group":"g","on_failure":` + future + `}}}
{"group":{"name":"g","total":1,"failed":1,"created_at":` + when + `,"closed_at":` + when + `,"final":[` + future + `]}}
{"ending":{"id":"5","state":"failed","error":"no"}}
{"pending":{"delays":{"name":"g"},"jobs":[` + future + `]}}`,

	`{"job":{"id":"1",` + plainJob + `,"state":"ready","links":{"parent":{"id":"2","token":"T"}}}}
{"job":{"id":"2",` + plainJob + `,"state":"scheduled","parked":true,"steps":[` + callStep + `],` +
		`"children":[{"token":"T","id":"1"}]}}`,

	`{"job":{"id":"1",` + heldJob + `,"links":{"after_labels":["b"],"call":"c"}}}
{"job":{"id":"2",` + plainJob + `,"state":"ready","links":{"label":"b","call":"c"}}}`,
}

func importInto(t *testing.T, s store.Store, lines string) error {
	plan, err := Prepare(t.Context(), s, bytes.NewReader(fileOf(lines)), nil)
	if err == nil {
		_, err = plan.Import(t.Context(), bytes.NewReader(fileOf(lines)), func(int) {})
	}
	return err
}

func exportOf(t *testing.T, lines string) string {
	s := store.Of(memory.New())
	if err := importInto(t, s, lines); err != nil {
		t.Fatal(err)
	}
	var file strings.Builder
	if _, err := Export(t.Context(), s, &file, func(int) {}); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestAFileSaysWhatItNeeds(t *testing.T) {
	for _, lines := range flowSamples {
		if before, _, _ := strings.Cut(exportOf(t, lines), `"links"`); !strings.Contains(before, `{"needs":"flow"}`) {
			t.Errorf("the first release would not refuse this in time:\n%s", before)
		}
	}
	if file := exportOf(t, `{"job":{"id":"1",`+plainJob+`,"state":"ready"}}`); strings.Contains(file, "needs") {
		t.Errorf("the first release would refuse this:\n%s", file)
	}
}

func TestMetadataSetsNoLinks(t *testing.T) {
	const meta = `"meta":"{\"weir:group\":\"g\",\"weir\\u003aflow\":\"x\"}"`
	file := exportOf(t, `{"job":{"id":"1",`+plainJob+`,"state":"ready",`+meta+`}}
{"schedule":{"name":"s","record":{"format":1,"cron":"@daily","zone":"UTC","missed":"all","overlap":"allow",`+
		`"job":{`+body+`,"attempts":1,`+meta+`}}}}`)
	if strings.Count(file, `{\"weir_flow\":\"x\",\"weir_group\":\"g\"}`) != 2 || strings.Contains(file, "needs") {
		t.Errorf("the entries are lost, or have become links:\n%s", file)
	}
}

func TestBadLinksAreRefused(t *testing.T) {
	ready := func(fields string) string {
		return `{"job":{"id":"1",` + plainJob + `,"state":"ready",` + fields + `}}`
	}
	for want, lines := range map[string]string{
		"waits for no job":       `{"job":{"id":"1",` + heldJob + `,"links":{"group":"g"}}}`,
		"in a cycle":             `{"job":{"id":"1",` + heldJob + `,"links":{"after":["1"]}}}`,
		"only a scheduled":       ready(`"parked":true`),
		"cost":                   ready(`"costs":{"l":-1}`),
		"token":                  ready(`"links":{"parent":{"id":"2"}}`),
		"attempts":               ready(`"links":{"on_failure":{` + body + `}}`),
		"not a final state":      ready(`"links":{"failure":{"id":"2","state":"ready"}}`),
		"does not wait for":      ready(`"told":[{"id":"2","state":"succeeded"}]`),
		"names no record":        ready(`"steps":[{"name":"!after","value":"[2]","at":` + when + `}]`),
		"is damaged":             ready(`"steps":[{"name":"step 1 a","value":"{}","at":` + when + `}]`),
		"no step has called":     ready(`"children":[{"token":"T"}]`),
		"sum of its counts":      strings.Replace(openGroup, `"total":0`, `"total":1`, 1),
		"is not closed":          strings.Replace(openGroup, `"total":0`, `"final":[`+future+`]`, 1),
		"twice":                  openGroup + "\n" + openGroup,
		"follows no group":       `{"ending":{"id":"5","state":"failed"}}`,
		"comes after the groups": openGroup + "\n" + ready(`"key":"a"`),
		"pending jobs":           `{"pending":{"jobs":[]}}`,
	} {
		if err := importInto(t, store.Of(memory.New()), lines); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
