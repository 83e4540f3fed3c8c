package data

import (
	"context"
	"errors"
)

// GraphSpec is to be written.
type GraphSpec struct{}

func (*GraphSpec) check(Spec) error { return nil }

func (*GraphSpec) fit(context.Context, Source, Spec) (train, holdout *Dataset, err error) {
	return nil, nil, errors.ErrUnsupported
}

type graphSchema struct {
	medium `json:"-"`
}
