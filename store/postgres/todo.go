package postgres

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/store"
)

func (*engine) Attach(context.Context, store.Tx, int64, store.ClaimRef, *store.Attachment) error {
	return errors.ErrUnsupported
}

func (*engine) Attachments(context.Context, int64, string) (store.AttachmentPage, error) {
	return store.AttachmentPage{}, errors.ErrUnsupported
}

func (*engine) Deliver(context.Context, []store.Delivery) ([]store.Delivered, error) {
	return nil, errors.ErrUnsupported
}

func (*engine) Subscribe(context.Context, []store.Subscription) ([]bool, error) {
	return nil, errors.ErrUnsupported
}

func (*engine) Existing(context.Context, store.Tx, []int64) ([]int64, error) {
	return nil, errors.ErrUnsupported
}

func (*engine) CreateRecords(context.Context, store.Tx, []store.Record) error {
	return errors.ErrUnsupported
}
