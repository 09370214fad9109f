package input

import "fmt"

const lineField = "line"

// linesDecoder reads the [Lines] format.
type linesDecoder struct {
	text   *text
	object *object
	padded int // how many lines so far end in space
}

func newLinesDecoder(t *text, fields ...string) (*linesDecoder, error) {
	if err := requireFields([]string{lineField}, fields...); err != nil {
		return nil, fmt.Errorf("format %s: %w", Lines, err)
	}
	return &linesDecoder{text: t, object: newObject([]string{lineField})}, nil
}

func (d *linesDecoder) next() ([]byte, int, error) {
	l, err := d.text.readRecord()
	if err != nil {
		return nil, 0, err
	}
	if last := l.text[len(l.text)-1]; last == ' ' || last == '\t' {
		d.padded++
	}
	return d.object.encode([]string{string(l.text)}), l.number, nil
}

func (d *linesDecoder) notes() []string {
	if d.padded == 0 {
		return nil
	}
	return []string{"kept the spaces at the end of " + count(d.padded, "line")}
}
