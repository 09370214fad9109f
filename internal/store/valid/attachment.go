package valid

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/store"
)

const (
	// MaxPost is the most bytes of a post's data, which describes the jobs that a handler adds.
	MaxPost = 4 << 20

	// An attachment has room for a name or a result of the user's, and for what weir adds to it.
	maxAttachmentName  = 2 * MaxName
	maxAttachmentValue = 2 * MaxResult
	maxAttachments     = 10_000
	maxTopic           = 64
)

func checkAttachments(attachments []store.Attachment) error {
	if len(attachments) == 0 {
		return nil
	}
	return cmp.Or(
		Range("attachments", len(attachments), 0, maxAttachments),
		Each(attachments, func(a *store.Attachment) error {
			return cmp.Or(checkAttachment(a.Name, a.Value), checkPost(a.Post))
		}),
		Distinct("attachments", attachments, func(a *store.Attachment) string { return a.Name }),
	)
}

func checkAttachment(name string, value []byte) error {
	return cmp.Or(AttachmentName(name), Range("size of an attachment", len(value), 1, maxAttachmentValue))
}

// AttachmentName checks the name of an attachment.
func AttachmentName(name string) error {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return Errorf("attachment", "its name %.40q is not plain text", name)
	}
	return Range("length of an attachment's name", len(name), 1, maxAttachmentName)
}

func checkPost(post *store.Post) error {
	if post == nil {
		return nil
	}
	return cmp.Or(checkTopic(post.Topic), Range("size of a post", len(post.Data), 1, MaxPost))
}

func checkTopic(topic string) error {
	isOther := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if strings.ContainsFunc(topic, isOther) {
		return Errorf("topic", "%.40q is not ASCII letters and digits", topic)
	}
	return Range("length of a topic", len(topic), 1, maxTopic)
}

// Deliveries checks the arguments of [store.Store.Deliver].
func Deliveries(deliveries []store.Delivery) error {
	return cmp.Or(Range("deliveries", len(deliveries), 0, store.MaxPage), Each(deliveries, checkDelivery))
}

func checkDelivery(d *store.Delivery) error {
	if d.Name != "" {
		if err := checkAttachment(d.Name, d.Value); err != nil {
			return err
		}
	}
	return cmp.Or(
		Range("limit", d.Limit, 0, maxAttachments),
		Range("effect", d.Effect, store.NoEffect, store.Reject),
		checkOptionalTime(d.At),
		checkErrorText("error", d.Error),
	)
}

// Subscriptions checks the arguments of [store.Store.Subscribe].
func Subscriptions(subscriptions []store.Subscription) error {
	return cmp.Or(
		Range("subscriptions", len(subscriptions), 0, store.MaxPage),
		Each(subscriptions, func(s *store.Subscription) error {
			return cmp.Or(checkTopic(s.Topic), Range("size of a tag", len(s.Data), 1, MaxResult))
		}),
	)
}
