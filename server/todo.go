package server

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/store"
)

func (*guard) Attach(context.Context, store.Tx, int64, store.ClaimRef, *store.Attachment) error {
	return errors.ErrUnsupported
}

func (*guard) Attachments(context.Context, int64, string) (store.AttachmentPage, error) {
	return store.AttachmentPage{}, errors.ErrUnsupported
}

func (*guard) Deliver(context.Context, []store.Delivery) ([]store.Delivered, error) {
	return nil, errors.ErrUnsupported
}

func (*guard) Subscribe(context.Context, []store.Subscription) ([]bool, error) {
	return nil, errors.ErrUnsupported
}

func (*guard) Existing(context.Context, store.Tx, []int64) ([]int64, error) {
	return nil, errors.ErrUnsupported
}

func (*guard) CreateRecords(context.Context, store.Tx, []store.Record) error {
	return errors.ErrUnsupported
}
