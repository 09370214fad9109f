package redis

import "context"

// jobRequest is something that a script is to do to one job.
type jobRequest struct {
	id     int64
	packed []byte
}

// answerEach sends requests to the partitions of their jobs, a batch at a time and in order, and returns their answers.
//
// The script takes a budget of bytes and then the requests, each after the packed number of its job. It replies with a
// list of answers to at least the first. read consumes one answer.
func answerEach[T any](
	ctx context.Context, e *engine, script string, requests []jobRequest, read func(*reply) T,
) ([]T, error) {
	indexes := make([]int, len(requests))
	for i := range indexes {
		indexes[i] = i
	}
	partitions, groups := byPartition(indexes, func(i int) *partition { return e.ofJob(requests[i].id) })

	answers := make([]T, len(requests))
	_, err := inEach(partitions, func(p *partition) (struct{}, error) {
		for left := groups[p]; len(left) > 0; {
			r, err := p.run(ctx, p.batchCall(script, requests, left))
			if err != nil {
				return struct{}{}, err
			}
			for replied := r.list(); len(replied) > 0; left = left[1:] {
				answers[left[0]] = read(&replied)
			}
		}
		return struct{}{}, nil
	})
	if err != nil {
		return nil, err
	}
	return answers, nil
}

// batchCall returns a call with the first of the requests at some indexes.
func (p *partition) batchCall(script string, requests []jobRequest, indexes []int) *call {
	c := p.call(script, maxScriptBytes)
	c.replicas = p.replicas
	size := 0
	for _, i := range indexes[:min(len(indexes), maxJobsPerScript)] {
		number := appendPacked(nil, p.number(requests[i].id), numberSize)
		c.add(append(number, requests[i].packed...))
		size += len(requests[i].packed)
		if size >= maxScriptBytes {
			break
		}
	}
	return c
}
