// Package flow makes jobs follow from other jobs: groups, dependencies, failure hooks and follow-ups.
//
// It is built on the store's outbox. A job's [Links] are in its metadata. [Prepare] turns them into tags, each
// of which carries an instruction. The store writes a message with that instruction whenever the job is added
// or ends, and any worker then carries it out (outbox.go):
//
//	Instruction   On                        What it does                                   File
//	member        every change              counts the job in its group                    tally.go
//	finish        a close, or a last end    adds the group's final jobs, if it is done     finish.go
//	add           a success or a failure    adds jobs                                      add.go
//	label         an add                    records the id that a label stands for         label.go
//	link          an add or a retry         subscribes a held job to those it waits for    link.go
//	waiters       an end                    tells held jobs of it, and lets them go        waiter.go
//	parent        an add or an end          tells a parked job of its child                child.go
//	child         a cancel                  cancels a child along with its parent          child.go
//
// A message is deleted in the swap that acts on it, or else after an action that is safe to repeat. So each takes
// effect exactly once, however many workers read it and whichever of them is killed.
package flow
