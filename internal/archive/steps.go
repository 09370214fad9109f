package archive

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// journal is a job's attachments as the file has them. Those that hold ids have fields of their own.
type journal struct {
	Steps    []stepRecord `json:"steps,omitempty"`
	Told     []ending     `json:"told,omitempty"` // how some of the jobs that it waits for have ended
	Children []child      `json:"children,omitempty"`
}

// stepRecord is the record of a step or a signal. Package steps describes its name and value.
type stepRecord struct {
	Name  string    `json:"name"`
	Value string    `json:"value,omitzero"`
	Bytes []byte    `json:"bytes,omitempty"` // in place of a Value that is not UTF-8
	At    time.Time `json:"at"`
}

func (r *stepRecord) attachment() store.Attachment {
	return store.Attachment{Name: r.Name, Value: append([]byte(r.Value), r.Bytes...), At: r.At}
}

// child is what a job knows of a child that it has called.
type child struct {
	Token  string  `json:"token"`
	ID     jobID   `json:"id,omitzero"`
	Ending *ending `json:"ending,omitempty"`
}

func (j *journal) isEmpty() bool { return len(j.Steps)+len(j.Told)+len(j.Children) == 0 }

// tokens returns the tokens of the job's calls.
func (j *journal) tokens() (tokens []string, err error) {
	for i := range j.Steps {
		token, err := steps.Check(j.Steps[i].Name, j.Steps[i].attachment().Value)
		if err != nil {
			return nil, err
		}
		if token != "" {
			tokens = append(tokens, token)
		}
	}
	return tokens, nil
}

// openCalls returns the tokens of the calls that have not returned. The journal must be valid.
func (j *journal) openCalls() []string {
	tokens, _ := j.tokens()
	return slices.DeleteFunc(tokens, func(token string) bool {
		return slices.ContainsFunc(j.Children, func(c child) bool { return c.Token == token && c.Ending != nil })
	})
}

func (j *journal) isTold(id jobID) bool {
	return slices.ContainsFunc(j.Told, func(e ending) bool { return e.ID == id })
}

// readJournal fills in a job's journal from its attachments, and from the messages that are on their way to it.
func (j *job) readJournal(attachments flow.Attachments, outbox *flow.Snapshot) error {
	for _, name := range slices.Sorted(maps.Keys(attachments)) {
		a := attachments[name]
		record := stepRecord{Name: name, At: a.At}
		switch {
		case flow.IsOwnAttachment(name):
			continue
		case utf8.Valid(a.Value):
			record.Value = string(a.Value)
		default:
			record.Bytes = a.Value
		}
		j.Steps = append(j.Steps, record)
	}
	for _, a := range attachments {
		wakes := steps.IsSignal(a.Name) || strings.HasPrefix(a.Name, flow.ReturnName(""))
		if wakes && a.At.After(cmp.Or(j.UpdatedAt, j.CreatedAt)) { // It came just after the job was read.
			j.wake()
		}
	}
	j.readTold(attachments, outbox.News[j.ID])
	return j.readChildren(attachments, outbox.Returns)
}

// wake makes a parked job ready. If it still has to wait, its handler parks it again.
func (j *job) wake() {
	if j.Parked {
		j.Parked = false
		j.State = store.Ready
		j.RunAt = j.UpdatedAt
	}
}

func (j *job) readTold(attachments flow.Attachments, news []flow.Ending) {
	if j.Links == nil {
		return
	}
	all := attachments.Told()
	for _, id := range slices.Compact(slices.Sorted(slices.Values(j.Links.After))) {
		if told, isKnown := all[int64(id)]; isKnown {
			e := endingOf(told.Ending)
			e.ToldAt = told.At
			j.Told = append(j.Told, *e)
		}
	}
	for _, e := range news {
		j.tell(endingOf(e))
	}
}

// tell tells a job how a job that it waits for has ended. As in a store, it keeps no ending that cancels it.
func (j *job) tell(e *ending) {
	isKept := e.State == store.Succeeded || j.Links.Anyway
	if isKept && slices.Contains(j.Links.After, e.ID) && !j.isTold(e.ID) {
		j.Told = append(j.Told, *e)
	}
}

func (j *job) readChildren(attachments flow.Attachments, returns map[string]flow.Ending) error {
	tokens, err := j.tokens()
	for _, token := range tokens {
		id, _ := strconv.ParseInt(string(attachments[flow.ChildName(token)].Value), 10, 64) // 0 if there is none yet
		c := child{Token: token, ID: jobID(id)}
		if returned, hasReturned := attachments[flow.ReturnName(token)]; hasReturned {
			e, err := flow.UnpackEnding(returned.Value)
			if err != nil {
				return err
			}
			c.Ending = endingOf(e)
			c.Ending.ToldAt = returned.At
		} else if e, isOnItsWay := returns[token]; isOnItsWay {
			c.Ending = endingOf(e)
			j.wake()
		}
		if c.Ending != nil {
			c.ID = cmp.Or(c.ID, c.Ending.ID)
			c.Ending.ID = 0
		}
		j.Children = append(j.Children, c)
	}
	return err
}

// attachments is the inverse of readJournal. It leaves out the ids of children, which are restored after their parent.
func (j *job) attachments(ids idMap) (all []store.Attachment) {
	for i := range j.Steps {
		all = append(all, j.Steps[i].attachment())
	}
	toldAt := func(e *ending) time.Time { return cmp.Or(e.ToldAt, j.UpdatedAt, j.CreatedAt) }
	for _, e := range j.Told {
		told := flow.Told{Ending: e.stored(ids.of(e.ID)), At: toldAt(&e)}
		all = append(all, told.Attachment())
	}
	for _, c := range j.Children {
		if e := c.Ending; e != nil {
			returned := store.Attachment{Name: flow.ReturnName(c.Token), Value: e.stored(0).Pack(), At: toldAt(e)}
			all = append(all, returned)
		}
	}
	return all
}

func (j *job) checkJournal() error {
	tokens, err := j.tokens()
	return cmp.Or(
		err,
		valid.Distinct("calls", tokens, func(token *string) string { return *token }),
		valid.Each(j.Told, func(e *ending) error {
			if j.Links == nil || !slices.Contains(j.Links.After, e.ID) {
				return valid.Errorf("ending", "the job does not wait for job %d", e.ID)
			}
			return e.check()
		}),
		valid.Each(j.Children, func(c *child) error {
			switch {
			case !slices.Contains(tokens, c.Token):
				return valid.Errorf("child", "no step has called it")
			case c.Ending == nil:
				return nil
			}
			return c.Ending.check()
		}),
	)
}
