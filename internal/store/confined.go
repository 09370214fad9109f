package store

// Confined is a [Store] whose user may be confined to the jobs of one tenant.
type Confined interface {
	// TenantKey returns that tenant's key, or "" if the user is not confined to one.
	TenantKey() string
}

// TenantKeyOf returns the key that the user of any store is confined to, or "".
func TenantKeyOf(s Store) string {
	if confined, ok := s.(Confined); ok {
		return confined.TenantKey()
	}
	return ""
}

// ReservedPrefix begins the names in a job's metadata that weir acts on, such as those with [CostPrefix].
const ReservedPrefix = "weir:"
