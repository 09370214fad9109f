// Package fair decides which key goes next. It is a form of stride scheduling.
//
// The ready jobs of one queue, priority and key form a [Lane]. Each lane has a
// virtual time of its own, called its pass. The lane with the lowest pass goes
// next, and each job taken from it adds one stride to its pass. A stride is
// 1/weight, so backlogged lanes are served in proportion to their weights.
//
// The lanes of one queue and priority form a priority [Band]. The band has a
// virtual time too, and a lane that was empty starts from there. So an idle key
// saves up no credit, and a new key does not wait for the backlogs of others.
// A lane whose pass is beyond the band's virtual time is in debt.
//
// A stride pays for a job of the usual length. Workers settle the difference for a job that is
// longer or shorter, and so the lanes share worker time: see [Band.Charge].
//
// Only the ratios of weights matter. So the credit that a lane may keep is measured
// in the strides of its band's lanes, never in strides of weight 1.
//
// Virtual times are integers, so that every store gets the same order. Real
// times are Unix microseconds.
package fair
