package bridge

// A Format is how one family of job queues lays out its keys.
type Format struct {
	Name   string
	Prefix string // the usual one

	front        string // the end of a queue's list that has its oldest job
	defaultQueue string // of an entry in a timetable that names none
	timetables   []timetable
}

// Resque is also the format of resque-scheduler, node-resque and Jesque.
var Resque = &Format{
	Name: "resque", Prefix: "resque:", front: "left",
	timetables: []timetable{{"delayed_queue_schedule", pageDelayed, takeDelayed}},
}

// Sidekiq is the format of versions 6 to 8.
var Sidekiq = &Format{
	Name: "sidekiq", front: "right", defaultQueue: "default",
	timetables: []timetable{{"schedule", pageSet, takeSet}, {"retry", pageSet, takeSet}},
}
