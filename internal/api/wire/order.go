package wire

// A server of format 1 ignores the fields that it does not know, and would store a job without its
// sequence or its urgency. So calls that carry such jobs go by other names, which that server refuses.
var (
	EnqueueOrdered            = Enqueue.renamed("enqueue-ordered")
	EnqueueOrderedWithTickets = EnqueueWithTickets.renamed("enqueue-ordered-with-tickets")
	SwapOrdered               = Swap.renamed("swap-ordered")
	RestoreOrdered            = Restore.renamed("restore-ordered")
)

func (c *Call[In, Out]) renamed(name string) *Call[In, Out] {
	return &Call[In, Out]{name: name, check: c.check, do: c.do}
}
