package redis

import "time"

// reply is an array that a script has returned. Its methods take the next element,
// and give the zero value past the end.
type reply []any

func (r *reply) next() (v any) {
	if len(*r) > 0 {
		v, *r = (*r)[0], (*r)[1:]
	}
	return v
}

func (r *reply) int64() int64 {
	n, _ := r.next().(int64)
	return n
}

func (r *reply) int() int        { return int(r.int64()) }
func (r *reply) bool() bool      { return r.int64() != 0 }
func (r *reply) time() time.Time { return timeOf(r.int64()) }

func (r *reply) text() string {
	s, _ := r.next().(string)
	return s
}

func (r *reply) list() reply {
	l, _ := r.next().([]any)
	return l
}

func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}
