package redis

import "context"

func (e *engine) Holder(ctx context.Context, queue, key, name string) (int64, error) {
	p := e.ofQueue(queue)
	r, err := p.run(ctx, p.call("holder", queue, key+"\x00"+name))
	if number := r.int64(); number != 0 {
		return p.id(number), nil
	}
	return 0, err
}
