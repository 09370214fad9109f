package store

import (
	"cmp"
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Record is a named value that its writers change by compare-and-swap. Schedules are stored
// as records, and so is some of weir's own bookkeeping: see [InternalPrefix]. A store knows
// when a record is next due, but not what its value means.
type Record struct {
	Name    string
	Queue   string    // the queue of the jobs that are added with it, which decides its partition
	Version int64     // drawn with [RandomID] by each writer
	NextAt  time.Time // when it is due, in whole microseconds; zero means never
	Value   []byte    `cbor:"Record"` // opaque

	// Receipt is set by the store, to the receipt of the job that [Swap.Job] named.
	Receipt Receipt
}

// Position is a place in the order in which records fall due. The zero Position comes first.
type Position struct {
	At   time.Time
	Name string
}

// Position returns the record's place in the order in which records fall due.
func (r *Record) Position() Position { return Position{At: r.NextAt, Name: r.Name} }

// Compare orders positions by time, and then by name.
func (p Position) Compare(other Position) int {
	return cmp.Or(p.At.Compare(other.At), cmp.Compare(p.Name, other.Name))
}

// RecordFilter selects records in one of three ways:
//
//   - If Name is set, it selects the record with that name, and those with MoreNames, in order of name.
//   - Otherwise, if Due is set, it selects the records that are due, earliest first.
//   - Otherwise it selects the records whose names begin with Prefix and come after After, in order of name.
//     It reads no others.
type RecordFilter struct {
	Name string
	// MoreNames has up to MaxPage names that sort after Name, in order. A server of the first release ignores it.
	MoreNames []string `cbor:",omitempty"`
	Due       bool
	After     string
	// Prefix is empty, or ends with an ASCII character. A server of the first release ignores it.
	Prefix string `cbor:",omitempty"`
	// AfterAt continues a listing of due records. Unless it is zero, only the records after
	// the [Position] made of AfterAt and After are considered.
	AfterAt time.Time
	Limit   int // from 1 to MaxPage
}

// Before returns the first text that sorts after every name that has the Prefix, or "" if there is no Prefix.
func (f *RecordFilter) Before() string {
	if f.Prefix == "" {
		return ""
	}
	last := len(f.Prefix) - 1
	return f.Prefix[:last] + string(rune(f.Prefix[last]+1))
}

// Names returns Name and MoreNames together, or nil if Name is not set.
func (f *RecordFilter) Names() []string {
	if f.Name == "" {
		return nil
	}
	return append([]string{f.Name}, f.MoreNames...)
}

// RecordPage is part of a listing of records. It may have fewer records than the limit,
// but it is empty only at the end.
type RecordPage struct {
	Now     time.Time // the store's time
	Records []Record  `cbor:"Schedules"`
	// NextAt is the earliest due time of any record, or zero if no record has one. It leaves
	// out the records that [RecordFilter.AfterAt] skips.
	NextAt time.Time
}

// Swap replaces a record, provided that its version has not changed. A nil Value deletes the
// record. A swap that changes the record's Queue must be alone in its call, with no jobs.
type Swap struct {
	Record
	// Old is the version that the record must have, or 0 if the record must not exist.
	Old int64
	// Job says which job of the call has its receipt kept in the record. It counts from 1,
	// and 0 means no job.
	Job int
}

// Next returns the swap that writes r over the version that it was read with. If r has no
// version, the swap creates the record.
func (r Record) Next() Swap {
	swap := Swap{Record: r, Old: r.Version}
	swap.Version = RandomID()
	swap.Receipt = Receipt{}
	return swap
}

// Keeps returns the receipt that the record is to keep, given all the receipts of the call.
func (s *Swap) Keeps(receipts []Receipt) Receipt {
	if s.Job == 0 {
		return Receipt{}
	}
	return receipts[s.Job-1]
}

// MaxExact is the greatest integer that every store holds exactly. Lua has only doubles.
const MaxExact = 1<<53 - 1

// RandomID returns a number from 1 to [MaxExact], to identify a lease or a version.
func RandomID() int64 { return 1 + rand.Int64N(MaxExact) }

// An internal record is a [Record] that is not a schedule. weir uses internal records to
// remember things, such as that the jobs of a request have been added. Workers delete an
// internal record when it is due.
const (
	// InternalPrefix begins the name of every internal record. Users' names cannot contain it.
	InternalPrefix = "\x01"
	// PublicPrefix begins the names of the internal records that any producer may read by name.
	PublicPrefix = InternalPrefix + "quota "
	// AfterInternal sorts after the name of every internal record, and before every schedule.
	AfterInternal = "\x02"
)

// IsInternal reports whether a name belongs to an internal record.
func IsInternal(name string) bool { return strings.HasPrefix(name, InternalPrefix) }

// ReadRecords returns those of the named records that exist, by name, and the store's time.
func ReadRecords(ctx context.Context, s Store, names []string) (found map[string]Record, now time.Time, err error) {
	found = make(map[string]Record, len(names))
	left := slices.Compact(slices.Sorted(slices.Values(names)))
	for len(left) > 0 {
		asked := left[:min(len(left), MaxPage)]
		page, err := s.Records(ctx, RecordFilter{Name: asked[0], MoreNames: asked[1:], Limit: len(asked)})
		if err != nil {
			return nil, time.Time{}, err
		}
		now = page.Now
		answered := len(asked)
		for _, r := range page.Records { // A page that has records may have been cut short after the last.
			found[r.Name] = r
			index, _ := slices.BinarySearch(asked, r.Name)
			answered = min(index+1, len(asked))
		}
		left = left[answered:]
	}
	return found, now, nil
}

// RecordsWithPrefix yields the records whose names begin with prefix, in order of name. An error ends the sequence.
func RecordsWithPrefix(ctx context.Context, s Store, prefix string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		filter := RecordFilter{Name: prefix, Limit: MaxPage} // A server of the first release would leave this one out.
		for {
			page, err := s.Records(ctx, filter)
			if err != nil {
				yield(Record{}, err)
				return
			}
			after := filter.Name
			for _, record := range page.Records {
				if !strings.HasPrefix(record.Name, prefix) || !yield(record, nil) {
					return
				}
				after = record.Name
			}
			if after == "" {
				return
			}
			filter = RecordFilter{Prefix: prefix, After: after, Limit: MaxPage}
		}
	}
}

// ReadInternal returns the internal record with a name, which is given without its prefix.
// If there is no such record, it returns one that has only its Name set.
func ReadInternal(ctx context.Context, s Store, name string) (Record, error) {
	record, _, err := ReadInternalAndTime(ctx, s, name)
	return record, err
}

// ReadInternalAndTime is like [ReadInternal], and also returns the store's time.
func ReadInternalAndTime(ctx context.Context, s Store, name string) (Record, time.Time, error) {
	page, err := s.Records(ctx, RecordFilter{Name: InternalPrefix + name, Limit: 1})
	if err != nil || len(page.Records) == 0 {
		return Record{Name: InternalPrefix + name}, page.Now, err
	}
	return page.Records[0], page.Now, nil
}
