package server

import (
	"fmt"
	"iter"
	"strconv"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// pageWriter builds the answer to a listing. It encodes each item when it is added, so that
// it can limit the page by its encoded size.
type pageWriter struct {
	limit int // the most items on a page

	items [][]byte // each ends with a comma
	size  int
	last  string // the cursor of the last item
	next  string // the cursor for the next page, if there is one
}

// add reports false if the page is full. The item is then the first of the next page.
func (p *pageWriter) add(item any, cursor string) (added bool, err error) {
	if len(p.items) == p.limit || p.size >= store.MaxPageBytes {
		p.next = p.last
		return false, nil
	}
	line, err := marshal(item)
	if err != nil {
		return false, err
	}
	line[len(line)-1] = ',' // The comma replaces the newline.
	p.items = append(p.items, line)
	p.size += len(line)
	p.last = cursor
	return true, nil
}

func (p *pageWriter) addJob(job *weir.JobInfo) (added bool, err error) {
	return p.add(job, strconv.FormatInt(job.ID, 10))
}

// send answers with an object that has the items under a name, and any cursor as "next".
func (p *pageWriter) send(c *call, name string) error {
	parts := append([][]byte{fmt.Appendf(nil, `{%q:[`, name)}, p.items...)
	if len(p.items) > 0 {
		last := parts[len(parts)-1]
		parts[len(parts)-1] = last[:len(last)-1] // The last item has no comma.
	}
	end := []byte("]")
	if p.next != "" {
		next, _ := marshal(p.next) // Encoding a string cannot fail.
		end = fmt.Appendf(end, `,"next":%s`, next[:len(next)-1])
	}
	return c.send("application/json", append(parts, end, []byte("}\n"))...)
}

// sendPage answers with the first items of a sequence, under a name.
func sendPage[T any](c *call, name string, limit int, items iter.Seq2[T, error], cursorOf func(T) string) error {
	writer := pageWriter{limit: limit}
	for item, err := range items {
		if err != nil {
			return apiError(err)
		}
		added, err := writer.add(item, cursorOf(item))
		if err != nil {
			return err
		}
		if !added {
			break
		}
	}
	return writer.send(c, name)
}
