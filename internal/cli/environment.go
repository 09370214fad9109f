package cli

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/relation"
)

var (
	// ownSecrets are the variables from which weir reads secrets.
	ownSecrets = []string{"WEIR_TOKEN", "WEIR_TOKENS", "WEIR_WEBHOOK_SECRET", "WEIR_BRIDGE_FROM"}
	// postgresSecrets count as weir's secrets only if the store is PostgreSQL.
	postgresSecrets = []string{"PGPASSWORD", "PGSSLPASSWORD"}
	// secretVariables are all the variables that may be withheld from a job's command.
	secretVariables = slices.Concat([]string{"WEIR_STORE"}, ownSecrets, postgresSecrets)
)

// withheldStore is the WEIR_STORE that a job's command gets if the real value holds a secret. If the variable were
// simply unset, a "weir add" in that command would create a store that no worker serves.
const withheldStore = "withheld://by-weir-work"

// errStoreWithheld is the error for opening withheldStore.
var errStoreWithheld = usagef("the worker has withheld WEIR_STORE from this command, as it holds a password; " +
	"run weir work with --pass-env WEIR_STORE, or give --store here")

// secretInLocation matches a store's location that may hold a secret.
var secretInLocation = regexp.MustCompile(`(?is)` +
	`://.*:.*@` + // a password before the host
	`|^\W*(redis|http)[^/]*//.*@` + // a user name alone, which these stores may take for the secret
	`|(pass|pwd|secret|token)\w*\s*=`) // a parameter that holds a secret

func checkPassEnv(names []string) error {
	for _, name := range names {
		if !slices.Contains(secretVariables, name) {
			return usagef("--pass-env takes one of %s; commands get every other variable anyway",
				strings.Join(secretVariables, ", "))
		}
	}
	return nil
}

// commandEnvironment returns the worker's environment without weir's secrets, other than those named in pass.
// Its WEIR_STORE names the worker's store, which is at location and must have been opened.
func commandEnvironment(environ []string, location string, pass []string) []string {
	withheld := ownSecrets
	if isPostgres(location) {
		withheld = slices.Concat(ownSecrets, postgresSecrets)
	}
	kept := slices.DeleteFunc(slices.Clone(environ), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name)
		}
		isWithheld := slices.Contains(withheld, name) && !slices.Contains(pass, name)
		return isWithheld || name == "WEIR_STORE"
	})
	return append(kept, "WEIR_STORE="+locationForCommands(location, slices.Contains(pass, "WEIR_STORE")))
}

// locationForCommands returns the value of WEIR_STORE for a job's command.
func locationForCommands(location string, passSecret bool) string {
	if _, err := os.Stat(location); err == nil {
		if path, err := filepath.Abs(location); err == nil { // for a command that changes its directory
			return path
		}
	}
	decoded, _ := url.QueryUnescape(location) // empty if it is malformed
	if !passSecret && (secretInLocation.MatchString(location) || secretInLocation.MatchString(decoded)) {
		return withheldStore
	}
	return location
}

// jobEnvironment returns the variables that describe a job to its command.
func jobEnvironment(run *weir.Run) []string {
	// These are set even when empty. Otherwise a worker that a scheduled job has started would pass on that job's
	// values.
	var schedule, tick string
	if !run.Tick.IsZero() {
		schedule = run.Schedule
		tick = run.Tick.Format(time.RFC3339Nano)
	}
	variables := []string{
		"WEIR_JOB_ID=" + strconv.FormatInt(run.ID, 10),
		"WEIR_KIND=" + run.Kind,
		"WEIR_QUEUE=" + run.Queue,
		"WEIR_KEY=" + run.Key,
		"WEIR_ATTEMPT=" + strconv.Itoa(run.Attempt),
		"WEIR_SCHEDULE=" + schedule,
		"WEIR_TICK=" + tick,
		"WEIR_AFTER=",
		"WEIR_AFTER_FILE=",
	}
	for _, fact := range relation.Facts(run) {
		variables = append(variables, fact.Variable())
	}
	return variables
}

// dependencyEnvironment writes how a job's dependencies have ended to a temporary file, since their results can be far
// too large for a variable. It returns the variables that describe them, and a function that removes the file.
func dependencyEnvironment(endings []weir.Ending) (variables []string, remove func(), err error) {
	if len(endings) == 0 {
		return nil, func() {}, nil
	}
	file, err := os.CreateTemp("", "weir-after-*.jsonl")
	if err != nil {
		return nil, nil, err
	}
	remove = func() { _ = os.Remove(file.Name()) } // the command may have moved it
	for _, ending := range endings {
		err = cmp.Or(err, writeJSON(file, ending))
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		remove()
		return nil, nil, err
	}
	return []string{"WEIR_AFTER=" + relation.IDs(endings), "WEIR_AFTER_FILE=" + file.Name()}, remove, nil
}
