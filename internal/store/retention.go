package store

// OwnRetention is a [Store] whose default retention may differ from [DefaultRetention].
type OwnRetention interface {
	// DefaultRetention does no I/O. A zero field is that of the package's [DefaultRetention].
	DefaultRetention() Retention
}

// DefaultRetentionOf returns what a queue of the store keeps until it is set otherwise.
func DefaultRetentionOf(s Store) Retention {
	if own, ok := s.(OwnRetention); ok {
		return own.DefaultRetention().Or(DefaultRetention)
	}
	return DefaultRetention
}
