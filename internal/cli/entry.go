package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/manifest"
)

// This file sets the entries of "weir apply". A field of an entry is given to the flag of the same name.

// A form defines the flags for one kind of entry on cmd. It returns a function that sets the
// entry, once the flags have their values.
type form func(cmd *cobra.Command, e *manifest.Entry) setFunc

type setFunc func(context.Context, *weir.Client) error

var forms = map[manifest.Kind]form{
	manifest.Limit:    limitForm,
	manifest.Plan:     planForm,
	manifest.Tenant:   tenantForm,
	manifest.Queue:    queueForm,
	manifest.Key:      keyForm,
	manifest.Schedule: scheduleForm,
}

// settingNames returns the names of the fields that each kind of entry can have.
func settingNames() map[manifest.Kind][]string {
	names := map[manifest.Kind][]string{}
	for kind, define := range forms {
		cmd := &cobra.Command{}
		define(cmd, &manifest.Entry{})
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names[kind] = append(names[kind], flag.Name) })
	}
	return names
}

// setEntry sets the fields that an entry has. It returns an error for each field that does not parse,
// or else any error from setting them.
func setEntry(ctx context.Context, c *weir.Client, e *manifest.Entry) (errs []error) {
	cmd := &cobra.Command{}
	set := forms[e.Kind](cmd, e)
	for _, field := range e.Fields {
		if field.List != nil || field.Map != nil {
			continue // The form reads it, since a flag could not take a name with a comma or an equals sign.
		}
		flag := cmd.Flags().Lookup(field.Name)
		flag.Changed = true
		err := flag.Value.Set(field.Text)
		if err != nil && flag.Value.Type() == "bool" {
			err = errors.New("write true or false")
		}
		if err != nil {
			errs = append(errs, &weir.InvalidError{Field: field.Name, Reason: fmt.Sprintf("%.60q: %v", field.Text, err)})
		}
	}
	if len(errs) > 0 {
		return errs
	}
	err := set(ctx, c)
	if usage, ok := errors.AsType[usageError](err); ok {
		return []error{misusedField(usage)}
	}
	if invalid, ok := errors.AsType[*weir.InvalidError](err); ok {
		return []error{invalid}
	}
	if err != nil {
		return []error{err}
	}
	return nil
}

// misusedField rewords an error about flags that do not go together, which begins with the one at fault.
func misusedField(err usageError) error {
	field, reason, _ := strings.Cut(strings.ReplaceAll(err.Error(), "--", ""), " ")
	return &weir.InvalidError{Field: field, Reason: "it " + reason}
}

// fieldsByLibraryName maps the names in the library's errors to those of fields, where they differ.
var fieldsByLibraryName = map[string]string{
	"cost's limit":   "cost",
	"delay":          "in",
	"expiry":         "expire",
	"key-rate burst": "key-burst",
	"max stalls":     "max-stalls",
	"max wait":       "max-wait",
	"metadata":       "meta",
	"metadata name":  "meta",
	"rate burst":     "burst",
	"schedule":       "cron",
	"time zone":      "tz",
	"unique name":    "unique",
	"unique period":  "unique-for",
}

// lineOfError returns the line of the field that an error is about, or else that of the entry.
func lineOfError(e *manifest.Entry, err error) int {
	invalid, ok := errors.AsType[*weir.InvalidError](err)
	if !ok {
		return e.Line
	}
	name := cmp.Or(fieldsByLibraryName[invalid.Field], invalid.Field)
	return cmp.Or(e.Field(name).Line, e.Line)
}

func deleteEntry(ctx context.Context, c *weir.Client, id manifest.ID) error {
	switch id.Kind {
	case manifest.Limit:
		return c.DeleteLimit(ctx, id.Name)
	case manifest.Plan:
		return c.DeletePlan(ctx, id.Name)
	default:
		return c.DeleteSchedule(ctx, id.Name)
	}
}

func limitForm(cmd *cobra.Command, e *manifest.Entry) setFunc {
	var flags namedLimitFlags
	flags.define(cmd)
	return func(ctx context.Context, c *weir.Client) error {
		s, err := flags.values()
		if err != nil {
			return err
		}
		return c.SetLimit(ctx, e.Name, s)
	}
}

func planForm(cmd *cobra.Command, e *manifest.Entry) setFunc {
	var terms termsFlags
	terms.define(cmd)
	return func(ctx context.Context, c *weir.Client) error {
		s, err := terms.values(weir.NoLimit)
		if err != nil {
			return err
		}
		return c.SetPlan(ctx, e.Name, s)
	}
}

func tenantForm(cmd *cobra.Command, e *manifest.Entry) setFunc {
	var plan string
	var terms termsFlags
	cmd.Flags().Var(into(&plan, parseNonEmpty), "plan", "")
	terms.define(cmd)
	return func(ctx context.Context, c *weir.Client) error {
		s, err := terms.tenantValues()
		if err != nil {
			return err
		}
		s.Plan = plan
		return c.SetTenant(ctx, e.Name, s)
	}
}

func queueForm(cmd *cobra.Command, e *manifest.Entry) setFunc {
	var flags setFlags
	flags.defineForQueue(cmd)
	return func(ctx context.Context, c *weir.Client) error {
		if err := cmp.Or(flags.limits.check(), flags.keyDefaults.check()); err != nil {
			return err
		}
		s := flags.queueValues()
		s.Uses = e.Field("uses").List
		return c.SetQueue(ctx, e.Name, s)
	}
}

func keyForm(cmd *cobra.Command, e *manifest.Entry) setFunc {
	var flags setFlags
	flags.defineWeight(cmd)
	flags.limits.define(cmd, "", "")
	return func(ctx context.Context, c *weir.Client) error {
		if err := flags.limits.check(); err != nil {
			return err
		}
		return c.SetKey(ctx, e.Queue, e.Name, flags.keyValues())
	}
}

func scheduleForm(cmd *cobra.Command, e *manifest.Entry) setFunc {
	var s weir.Schedule
	var job jobFlags
	var kind string
	payload := "{}"
	flags := cmd.Flags()
	flags.Var(into(&s.Cron, parseNonEmpty), "cron", "")
	flags.Var(into(&kind, parseNonEmpty), "kind", "")
	flags.Var(into(&payload, verbatim), "payload", "")
	flags.Var(into(&payload, verbatim), "payload-json", "")
	defineScheduleFlags(cmd, &s, &job)
	return func(ctx context.Context, c *weir.Client) error {
		options, err := mappedOptions(e)
		if err := cmp.Or(checkScheduleFields(e), checkUniqueFlags(cmd), err); err != nil {
			return err
		}
		s.Name = e.Name
		s.Cron = cronExpression(s.Cron)
		s.Job = weir.Define[json.RawMessage](kind, job.allOptions()...).Spec([]byte(payload), options...)
		_, err = c.SetSchedule(ctx, s)
		return err
	}
}

func checkScheduleFields(e *manifest.Entry) error {
	switch {
	case !e.Has("cron"):
		return errors.New(`it needs its times, as in cron: "0 3 * * *"`)
	case !e.Has("kind"):
		return errors.New("it needs the kind of its job, as in kind: backup")
	case e.Has("payload") && e.Has("payload-json"):
		return errors.New("give payload or payload-json, not both")
	}
	return nil
}

// mappedOptions returns the options for a schedule's metadata and costs.
func mappedOptions(e *manifest.Entry) (options []weir.Option, err error) {
	meta, costs := e.Field("meta").Map, e.Field("cost").Map
	for _, name := range slices.Sorted(maps.Keys(meta)) {
		options = append(options, weir.Meta(name, meta[name]))
	}
	for _, limit := range slices.Sorted(maps.Keys(costs)) {
		n, err := parseInt(costs[limit])
		if err != nil {
			return nil, &weir.InvalidError{Field: "cost", Reason: fmt.Sprintf("%.60q: %v", costs[limit], err)}
		}
		options = append(options, weir.Cost(limit, n))
	}
	return options, nil
}
