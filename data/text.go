package data

import (
	"context"
	"errors"
)

// TextSpec is to be written.
type TextSpec struct{}

func (*TextSpec) check(Spec) error { return nil }

func (*TextSpec) fit(context.Context, Source, Spec) (train, holdout *Dataset, err error) {
	return nil, nil, errors.ErrUnsupported
}

type textSchema struct {
	medium `json:"-"`
}
