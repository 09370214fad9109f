package input

import (
	"bytes"
	"encoding/json"
	"errors"
)

// jsonlDecoder reads the [JSONL] format.
type jsonlDecoder struct {
	text *text
}

func (d *jsonlDecoder) next() ([]byte, int, error) {
	l, err := d.text.readRecord()
	if err != nil {
		return nil, 0, err
	}
	value := bytes.Trim(l.text, jsonSpace)
	if json.Valid(value) {
		return value, l.number, nil
	}
	// Going on would take the odd inner line of such a value for a record.
	if last := value[len(value)-1]; last == '{' || last == '[' {
		return nil, 0, badInput(l.number, errors.New("the JSON value does not end on this line; if values span lines, pass --format json"))
	}
	_, err = syntaxError(value)
	return nil, 0, badRecord(l.number, err)
}
