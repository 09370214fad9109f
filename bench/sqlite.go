package main

import "slices"

var onSQLite = lineup{
	name:      "sqlite",
	title:     "SQLite",
	bareList:  sqliteList,
	weir:      weirSQLite,
	peers:     []*system{riverSQLite},
	untuned:   untunedRiverSQLite,
	stepPeer:  dbosSQLite,
	workloads: append(slices.Clip(commonWorkloads), shellWorkload),
	prepare:   func(options) (string, error) { return "SQLite in WAL mode, with synchronous=FULL", nil },
	targets: map[string]target{
		"Drain, 1 key":                         timesAtLeast(50),
		"Drain, 100 keys":                      timesAtLeast(25),
		"Drain, 100,000 keys":                  atLeast(60_000),
		"Bulk enqueue, 1 key":                  timesAtLeast(6),
		"Single enqueue, 64 goroutines":        timesAtLeast(15),
		"One at a time":                        timesAtLeast(1),
		"Enqueue to start, one process, p50":   under(1),
		"Enqueue to start, two processes, p50": under(5),
		"Lateness of delayed jobs, p99":        under(10),
		"Steady, CPU":                          timesAtLeast(1 / 0.7),
	},
}
