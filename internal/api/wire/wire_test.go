package wire

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/compat"
)

// listedNames gives types the names that the listing has for them. A type's name is never sent.
var listedNames = strings.NewReplacer(
	"store.ArchivedJob", "store.Record",
	"store.ClaimRef", "store.Hold",
	"store.RecordFilter", "store.ScheduleFilter",
	"store.RecordPage", "store.Schedules",
	"store.Record", "store.Schedule",
)

// fields lists those of a type and of all that it has, as they are sent.
func fields(t reflect.Type, owner string, all map[string]bool) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		fields(t.Elem(), "", all)
	case reflect.Struct:
		if owner == "" {
			owner = t.String()
		}
		for f := range t.Fields() {
			if f.Anonymous {
				fields(f.Type, owner, all)
			} else if f.IsExported() && t != reflect.TypeFor[time.Time]() {
				tagged, _, _ := strings.Cut(f.Tag.Get("cbor"), ",")
				if tagged == "-" {
					continue
				}
				sentAs := cmp.Or(tagged, f.Name)
				all[listedNames.Replace(fmt.Sprintf("%s.%s %s", owner, sentAs, f.Type))] = true
				fields(f.Type, "", all)
			}
		}
	}
}

// Clients of every earlier version send and expect what is listed.
func TestNoFieldIsRenamed(t *testing.T) {
	all := map[string]bool{}
	for _, call := range Calls {
		do, _ := reflect.TypeOf(call).Elem().FieldByName("do")
		signature := fmt.Sprint(call.Name(), " ", do.Type.In(2).Elem(), " ", do.Type.Out(0))
		all[listedNames.Replace(signature)] = true
		fields(do.Type.In(2), "", all)
		fields(do.Type.Out(0), "", all)
	}
	compat.Check(t, "wire.txt", slices.Collect(maps.Keys(all)))
}
