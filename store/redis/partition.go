package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/store"
)

var _ store.Partitioned = (*engine)(nil)

const (
	clusterPartitions = 16
	maxPartitions     = 256
	clusterSlots      = 16384
)

// partition is a whole store under one hash tag, with its own job numbers and leases. Its scripts know a job by its
// number, which they call its id. How queues, ids and hash tags map to partitions is part of the stored format.
type partition struct {
	*engine
	index  int
	root   string // the prefix of its Redis keys
	packed string // its index and the number of partitions, from which a script works out a job's id

	memory memoryState
}

// openPartitions sets up e.partitions.
func (e *engine) openPartitions(ctx context.Context) error {
	key := e.namespace + ":partitions"
	count, err := e.partitionCount(ctx, key)
	switch {
	case err != nil:
		return fmt.Errorf("the key %s: %w", key, translate(err))
	case count < 1 || count > maxPartitions:
		return fmt.Errorf("the key %s has %d, which weir did not write; use another namespace", key, count)
	case e.wantedPartitions != 0 && count != e.wantedPartitions:
		return fmt.Errorf("it was created with %d partitions, and cannot change to %d", count, e.wantedPartitions)
	}
	for i := range count {
		root := e.namespace + ":{" + hashTagOf(i, count) + "}:"
		numbers := appendPacked(nil, int64(i), partitionSize)
		numbers = appendPacked(numbers, int64(count), partitionSize)
		e.partitions = append(e.partitions, &partition{engine: e, index: i, root: root, packed: string(numbers)})
	}
	return nil
}

// partitionCount reads the number of partitions from its key, and first writes it there if the store is new.
func (e *engine) partitionCount(ctx context.Context, key string) (int, error) {
	count, err := e.client.Get(ctx, key).Int()
	if !errors.Is(err, goredis.Nil) {
		return count, err
	}
	byDefault := 1
	if _, isCluster := e.client.(*goredis.ClusterClient); isCluster {
		byDefault = clusterPartitions
	}
	if err := e.client.SetNX(ctx, key, cmp.Or(e.wantedPartitions, byDefault), 0).Err(); err != nil {
		return 0, err
	}
	return e.client.Get(ctx, key).Int() // Another process may have written it first.
}

// hashTagOf returns a hash tag whose slot is in the i-th of n equal ranges, so that the
// partitions are spread evenly over the servers of a Cluster.
func hashTagOf(i, n int) string {
	for number := 0; ; number++ {
		if hashTag := strconv.Itoa(number); slotOf(hashTag)*n/clusterSlots == i {
			return hashTag
		}
	}
}

// slotOf returns the hash slot of a hash tag, as a Cluster computes it: with CRC-16/XMODEM.
func slotOf(hashTag string) int {
	const polynomial = 0x1021
	var crc uint16
	for _, b := range []byte(hashTag) {
		crc ^= uint16(b) << 8
		for range 8 {
			carry := crc >> 15
			crc <<= 1
			if carry != 0 {
				crc ^= polynomial
			}
		}
	}
	return int(crc) % clusterSlots
}

// ofQueue returns the partition that a queue lives in.
func (e *engine) ofQueue(name string) *partition {
	if len(e.partitions) == 1 {
		return e.partitions[0]
	}
	h := fnv.New32a()
	_, _ = h.Write([]byte(name)) // Writing to a hash cannot fail.
	return e.partitions[h.Sum32()%uint32(len(e.partitions))]
}

// home returns the partition of what belongs to no queue: semaphores, buckets, and the records that have no queue.
func (e *engine) home() *partition { return e.ofQueue("") }

// PartitionOf implements [store.Partitioned].
func (e *engine) PartitionOf(queue string) int { return e.ofQueue(queue).index }

// ofJob returns the partition that the job with an id would be in.
func (e *engine) ofJob(id int64) *partition {
	return e.partitions[max(0, id)%int64(len(e.partitions))]
}

// id returns the id of the job that the partition's scripts know by a number.
func (p *partition) id(number int64) int64 { return number*int64(len(p.partitions)) + int64(p.index) }

// maxNumber is the greatest integer that a script can hold exactly.
const maxNumber = 1<<53 - 1

// number is the inverse of id. Given an id of another partition, it returns the number of p's nearest lower id.
func (p *partition) number(id int64) int64 {
	return min(max(0, id-int64(p.index))/int64(len(p.partitions)), maxNumber)
}

// byPartition groups items by partition, and keeps their order within each group. order lists the partitions that
// have any item.
func byPartition[T any](items []T, of func(T) *partition) (order []*partition, groups map[*partition][]T) {
	groups = map[*partition][]T{}
	for _, item := range items {
		p := of(item)
		if groups[p] == nil {
			order = append(order, p)
		}
		groups[p] = append(groups[p], item)
	}
	return order, groups
}

// inEach calls f for all the partitions at once. It returns their results, in
// order, and the first error.
func inEach[T any](partitions []*partition, f func(*partition) (T, error)) ([]T, error) {
	results := make([]T, len(partitions))
	errs := make([]error, len(partitions))
	var others sync.WaitGroup
	for i, p := range partitions {
		if i == len(partitions)-1 {
			results[i], errs[i] = f(p)
		} else {
			others.Go(func() { results[i], errs[i] = f(p) })
		}
	}
	others.Wait()
	return results, cmp.Or(errs...)
}
