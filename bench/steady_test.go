package main

import (
	"encoding/json"
	"testing"
	"time"
)

func TestSteadyLoadHasItsRateAndPayload(t *testing.T) {
	load := newSteadyLoad(40)
	var total time.Duration
	for i := range 12 * steadyRate {
		total += load.gap()
		payload, err := json.Marshal(load.timedJob(i))
		if err != nil || len(payload) < 980 || len(payload) > 1024 {
			t.Fatalf("a payload has %d bytes (%v)", len(payload), err)
		}
	}
	if total < 11500*time.Millisecond || total > 12500*time.Millisecond {
		t.Errorf("the load lasts %v", total)
	}
}

func TestARepeatedJobDoesNotHideALostOne(t *testing.T) {
	if err := checkEachRanOnce([]int{2, 0, 1}, 3); err != nil {
		t.Error(err)
	}
	if checkEachRanOnce([]int{0, 2, 2}, 3) == nil {
		t.Error("the check passed")
	}
}
