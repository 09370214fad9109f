package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// This file reads the CSV file, and has nothing to do with weir.

type person struct {
	Line  int    `json:"line"`
	Name  string `json:"name"`
	Email string `json:"email"`
}

var errNoHeader = errors.New(`no line of the file has the headings "name" and "email"`)

// readPeople reads a file as a spreadsheet saves it, which may be with a byte order mark, semicolons or tabs.
func readPeople(file []byte) ([]person, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil || !utf8.Valid(text) {
		return nil, errors.New(`the file is not in UTF-8; save it as "CSV UTF-8"`)
	}
	for _, separator := range ",;\t" {
		r := csv.NewReader(bytes.NewReader(text))
		r.Comma = separator
		r.FieldsPerRecord = -1
		if name, email, found := findHeader(r); found {
			return readRows(r, name, email)
		}
	}
	return nil, errNoHeader
}

// findHeader reads past any title, and returns the positions of the two columns.
func findHeader(r *csv.Reader) (name, email int, found bool) {
	for {
		row, err := r.Read()
		if err == io.EOF {
			return 0, 0, false
		}
		for i := range row {
			row[i] = strings.ToLower(strings.TrimSpace(row[i]))
		}
		name = slices.Index(row, "name")
		email = slices.Index(row, "email")
		if name >= 0 && email >= 0 {
			return name, email, true
		}
	}
}

// readRows leaves out the rows that are blank. A cell that a row lacks is empty.
func readRows(r *csv.Reader, name, email int) (people []person, err error) {
	for {
		row, err := r.Read()
		if err == io.EOF {
			return people, nil
		}
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(strings.Join(row, "")) == "" {
			continue
		}
		line, _ := r.FieldPos(0)
		row = append(row, make([]string, max(name, email))...)
		people = append(people, person{Line: line, Name: strings.TrimSpace(row[name]), Email: strings.TrimSpace(row[email])})
	}
}
