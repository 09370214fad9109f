package postgres

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/store"
)

func (*engine) Permits(context.Context, *store.PermitRequest) (*store.PermitReply, error) {
	return nil, errors.ErrUnsupported
}

func (*engine) KeyBacklogs(context.Context, []string) ([]int, error) {
	return nil, errors.ErrUnsupported
}

func (*engine) ForgetKey(context.Context, string) (bool, error) { return false, errors.ErrUnsupported }
