package quota

import (
	"strings"

	"github.com/weir/weir/internal/store"
)

// Contents returns the settings that one of this package's records holds. A record that is missing or
// damaged holds none, but a tenant's always gives an entry for its key.
func Contents(record store.Record) *Draft {
	d := &Draft{Catalog: &Catalog{}}
	key, isTenant := strings.CutPrefix(record.Name, tenantPrefix)
	switch {
	case isTenant:
		d.Tenants = map[string]*Tenant{key: {}}
		_ = decode(record, d.Tenants[key])
	case record.Name == catalogName:
		_ = decode(record, d.Catalog)
	case record.Name == StampName:
		stamp, _ := decodeStamp(record)
		d.Snoozes = stamp.Snoozes
	}
	return d
}
