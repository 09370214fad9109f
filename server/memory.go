package server

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/api/budget"
	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
	"github.com/weir/weir/internal/store/valid"
)

// A request reserves memory from the server's budget in steps: for its headers, for its body while
// it arrives, for its work, and for its answer while it is sent. This file estimates those amounts.

const (
	minMemoryBudget = 64 << 20

	// requestBytes is for a request's goroutines and ordinary headers. It also covers a body,
	// work or an answer of up to trivialBytes, so the smallest requests reserve nothing more.
	requestBytes = 16 << 10
	trivialBytes = 4 << 10

	// jobCopies is how many copies of a job's bytes are in memory at once: the request's, the
	// decoded one, and the one in the store's driver.
	jobCopies = 3
	// bytesPerJob is the memory that a job of a request takes beside its bytes.
	bytesPerJob = 2 << 10
)

var errBusy = problem.New(http.StatusServiceUnavailable, problem.Busy, "the server has no memory to spare; try again")

func (s *Server) tooLargeForMemory() error {
	return problem.New(http.StatusRequestEntityTooLarge, problem.TooLarge,
		"the request is too large for the server's memory budget of %s; send less at a time",
		humanize.IBytes(uint64(s.config.MaxMemory)))
}

// readSize is how much a route may read from the store.
type readSize int

const (
	readsJob readSize = iota // or anything else of about that size
	readsNothing
	readsPage
	readsClaims // which are sized by [claimLimiter]
	// readsClaimsLater is readsClaims for a worker that can renew its lease, and see whether there
	// are jobs at all, before it has to queue for their memory.
	readsClaimsLater
)

// maxPayloadBytes is the size of the largest payload as it is stored, which is when it is sealed.
func (s *Server) maxPayloadBytes() int { return envelope.MaxLen(s.config.Client.MaxPayload) }

// maxJobBytes is the size of the largest job, with its result, checkpoint and history.
func (s *Server) maxJobBytes() int {
	return s.maxPayloadBytes() + 2*envelope.MaxLen(valid.MaxResult) + store.MaxHistory*valid.MaxError
}

// bytesToRead returns the memory for reading something from the store, and making an answer of it.
func (s *Server) bytesToRead(r readSize) int {
	var size int
	switch r {
	case readsJob:
		size = jobCopies * s.maxJobBytes()
	case readsPage:
		size = jobCopies * (store.MaxPageBytes + s.maxJobBytes())
	case readsClaims, readsClaimsLater:
		size = claimCopies * (s.maxClaimBytes() + scarceClaimBytes)
	}
	return min(size, s.budget.MaxReservation(budget.Work))
}

// requestMemory returns the memory that a request takes for as long as it lasts.
func requestMemory(r *http.Request) int {
	const (
		perHeader    = 128
		perParameter = 512
		ordinary     = 4 << 10 // requestBytes covers this much
	)
	size := jobCopies*len(r.RequestURI) + perParameter*strings.Count(r.URL.RawQuery, "&")
	for name, values := range r.Header {
		for _, value := range values {
			size += perHeader + len(name) + len(value)
		}
	}
	return requestBytes + max(0, size-ordinary)
}

// jsonMemory returns the memory for a body of which every value may be decoded.
// It counts the punctuation within strings too, and so errs on the safe side.
func jsonMemory(body []byte) int {
	const perObject, perValue = 384, 128
	values := bytes.Count(body, []byte(",")) + bytes.Count(body, []byte("["))
	return jobCopies*len(body) + perObject*bytes.Count(body, []byte("{")) + perValue*values
}

// jobsMemory returns the estimate for a body of up to n jobs, whose payloads and results are not decoded.
func jobsMemory(n int) func([]byte) int {
	return func(body []byte) int {
		return jobCopies*len(body) + bytesPerJob*min(n, bytes.Count(body, []byte("{")))
	}
}

// batchMemory is like jobsMemory, and also counts metadata and links, which take much more memory once decoded.
func batchMemory(body []byte) int {
	const perEntry, perReference = 64, 24
	jobs := min(maxJobs, bytes.Count(body, []byte("{")))
	commas := bytes.Count(body, []byte(","))
	entries := min(commas, maxMetaEntries*jobs)
	references := min(commas, flow.MaxAfter*bytes.Count(body, []byte(`"after`)))
	return jobsMemory(maxJobs)(body) + perEntry*entries + perReference*references
}

// storeCallMemory returns the memory for the body of a call of package remote.
func storeCallMemory(body []byte) int {
	const perElement = 768 // as for the largest struct, with what the store makes of it
	return jobCopies*len(body) + perElement*wire.Elements(body)
}

// reserve sets the memory that the call has for a use, and waits briefly if that is not free.
func (c *call) reserve(use budget.Use, size int) error {
	if size > c.server.budget.MaxReservation(use) {
		return c.server.tooLargeForMemory()
	}
	if c.account.Reserve(c.r.Context(), use, size) != nil {
		return errBusy
	}
	return nil
}

// beginWork reserves the memory for the call's body and for what it reads from the store. It
// reserves both at once, because calls that held some memory and waited for more could deadlock.
func (c *call) beginWork(reads readSize) error {
	most := c.server.budget.MaxReservation(budget.Work)
	if c.bodyMemory > most {
		return c.server.tooLargeForMemory()
	}
	size := min(c.bodyMemory+c.server.bytesToRead(reads), most)
	if size <= trivialBytes {
		return nil
	}
	if reads == readsClaimsLater && c.bodyMemory <= requestBytes {
		c.account.ReserveSpare(budget.Work, size)
		return nil
	}
	return c.reserve(budget.Work, size)
}

// endWork frees what beginWork has reserved. The call must no longer refer to its body, or to what it has read.
func (c *call) endWork() {
	c.bodyMemory = 0
	c.account.Set(budget.Work, 0)
}

// reserveAnswer exchanges the memory for the call's work for that of its answer.
//
// If slow clients have all the memory for transfers, a call that has only read is refused. Any
// other must say what it has done, so it keeps some of the memory that it had for its work.
func (c *call) reserveAnswer(size int) error {
	if size <= trivialBytes {
		c.endWork()
		return nil
	}
	c.account.Set(budget.Work, size)
	if size > c.server.budget.MaxReservation(budget.Transfers) {
		return nil
	}
	err := c.reserve(budget.Transfers, size)
	if err == nil {
		c.endWork()
	}
	if c.r.Method == http.MethodGet || c.route.onlyReads {
		return err
	}
	return nil
}
