package flow

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Prepare sets the fields of jobs that follow from their links. It must be called once, just before the jobs
// go to the store that keeps them. A job joins a closed group only if it is [store.Spec.ByMember].
func Prepare(s store.Store, jobs []store.Spec) error {
	var last *store.Spec // the latest job that had links and was not held
	for i := range jobs {
		job := &jobs[i]
		if !IsLinked(&job.Body) {
			continue
		}
		if last != nil && isPreparedAlike(job, last) { // The members of a group come by the thousand.
			job.Tags = last.Tags
			job.Unless = last.Unless
			continue
		}
		links, err := LinksOf(&job.Body)
		if err != nil {
			return err
		}
		job.Tags = links.Tags(job)
		if links.Group != "" && !job.ByMember {
			job.Unless = GroupRef{Key: job.Key, Name: links.Group}.closeName(store.PartitionOf(s, job.Queue))
		}
		if links.Waits() {
			links.keepDueTime(job)
			job.Delay = 0
			job.At = store.Never
		} else {
			last = job
		}
	}
	return nil
}

// keepDueTime notes in a job's metadata when the job would be due if it were not held, unless there is no room.
func (l *Links) keepDueTime(job *store.Spec) {
	at := storableTime(job.At)
	if l.Delay == job.Delay && l.At.Equal(at) {
		return
	}
	l.Delay = job.Delay
	l.At = at
	if amended := job.Body; l.Write(&amended) == nil {
		job.Body = amended
	}
}

func isPreparedAlike(a, b *store.Spec) bool {
	return a.Key == b.Key && a.Queue == b.Queue && a.ByMember == b.ByMember && bytes.Equal(a.Meta, b.Meta)
}

// Tags returns the tags of a job that has these links.
func (l *Links) Tags(job *store.Spec) (tags []store.Tag) {
	add := func(i instruction, topic string, flags store.TagFlags) { tags = append(tags, i.tag(topic, flags)) }
	if l.Group != "" {
		group := GroupRef{Key: job.Key, Name: l.Group}
		add(instruction{Member: &group}, group.topic(), store.OnOpen|onEnd|store.Mergeable)
	}
	if l.OnFailure != nil {
		add(instruction{Add: []Job{*l.OnFailure}}, topicOf(job.Key, l.Group), store.OnOtherEnd)
	}
	if l.Label != "" {
		add(instruction{Label: labelName(l.Call, l.Label)}, labelTopics+hash(job.Key), store.OnOpen)
	}
	if l.Waits() {
		wait := link{
			Key:    job.Key,
			After:  l.After,
			Labels: l.AfterLabels,
			Call:   l.Call,
			Anyway: l.Anyway,
			Delay:  job.Delay,
			At:     storableTime(job.At),
		}
		add(instruction{Link: &wait}, linkTopics+hash(job.Key), store.OnOpen|store.HoldOnRetry)
	}
	if l.Parent != nil {
		add(instruction{Parent: l.Parent}, topicOf(job.Key, ""), store.OnOpen|onEnd)
	}
	return tags
}

// Then returns the post that adds jobs on behalf of a running job, which is in a group unless that is "".
func Then(key, group string, jobs []Job) (*store.Post, error) {
	if err := CheckFollowers(GroupRef{Key: key, Name: group}, jobs); err != nil {
		return nil, err
	}
	data := encode(instruction{Add: jobs})
	return &store.Post{Topic: topicOf(key, group), Data: data}, valid.Size("follow-up jobs", data, valid.MaxPost)
}

// CheckFollowers refuses jobs that are to follow from a job, and to join another group than that job's own.
// The other group might be done before they had been added.
func CheckFollowers(own GroupRef, jobs []Job) error {
	for i := range jobs {
		links, err := LinksOf(&store.Body{Meta: []byte(jobs[i].Meta)})
		if err != nil {
			return err
		}
		hasOwnKey := jobs[i].Key == own.Key || jobs[i].Key == ""
		if links.Group != "" && (links.Group != own.Name || !hasOwnKey) {
			return valid.Errorf("group", "a job that follows from another can join only that one's group, not %q", links.Group)
		}
	}
	return nil
}

// JobsOf returns the jobs that a worker's post would add. It refuses a post that would do anything else.
func JobsOf(post *store.Post) ([]Job, error) {
	var i instruction
	_, err := Unpack(post.Data, &i)
	if err != nil || !bytes.Equal(post.Data, encode(instruction{Add: i.Add})) {
		return nil, valid.Errorf("post", "it is not a list of jobs")
	}
	return i.Add, nil
}

// awaitedBy checks the links of users' jobs, and returns the distinct ids that they wait for.
func awaitedBy(jobs []store.Spec) (ids []int64, isAnyLinked bool, err error) {
	var last *store.Spec
	for i := range jobs {
		job := &jobs[i]
		isLikeLast := last != nil && bytes.Equal(job.Meta, last.Meta) && job.Unique.Name == ""
		if isLikeLast || !IsLinked(&job.Body) {
			continue
		}
		last = job
		links, err := LinksOf(&job.Body)
		if err := cmp.Or(err, links.Check(job)); err != nil {
			return nil, false, err
		}
		isAnyLinked = isAnyLinked || len(links.Tags(job)) > 0
		ids = append(ids, links.After...)
	}
	slices.Sort(ids)
	return slices.Compact(ids), isAnyLinked, nil
}
