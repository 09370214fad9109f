package rawjson

// An Extent finds the end of one JSON value, which may come in pieces. It
// follows only quotes and brackets: the end it finds is right if the value is
// valid. The zero Extent is at the value's first byte.
type Extent struct {
	depth   int
	started bool
	quoted  bool
	escaped bool
}

// Scan returns how many bytes of b belong to the value, and whether it ends there.
func (e *Extent) Scan(b []byte) (n int, done bool) {
	for i, c := range b {
		switch {
		case e.escaped:
			e.escaped = false
		case e.quoted:
			e.escaped, e.quoted = c == '\\', c != '"'
			if !e.quoted && e.depth == 0 {
				return i + 1, true
			}
		case e.started && e.depth == 0 && endsLiteral(c):
			return i, true
		case c == '"':
			e.quoted = true
		case c == '{' || c == '[':
			e.depth++
		case c == '}' || c == ']':
			if e.depth--; e.depth <= 0 {
				return i + 1, true
			}
		}
		e.started = true
	}
	return len(b), false
}

// endsLiteral reports whether c cannot be part of a number, true, false or null.
func endsLiteral(c byte) bool {
	switch c {
	case ' ', '\t', '\r', '\n', ',', '"', '[', ']', '{', '}':
		return true
	}
	return false
}
