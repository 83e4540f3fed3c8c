package data

import (
	"context"
	"errors"
)

// ImageSpec is to be written.
type ImageSpec struct{}

func (*ImageSpec) check(Spec) error { return nil }

func (*ImageSpec) fit(context.Context, Source, Spec) (train, holdout *Dataset, err error) {
	return nil, nil, errors.ErrUnsupported
}

type imageSchema struct {
	medium `json:"-"`
}
