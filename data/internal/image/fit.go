package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gyre/gyre/data/internal/format/imagefile"
	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/order"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/base/fault"
)

// Fitter is data.Fitter. It implements [kind.Fitter].
type Fitter struct {
	Column        string
	Height, Width int
	Crop          int
	Flip          bool
	Preprocessing *schema.Preprocessing
}

const (
	// The default size comes from the first sizeSample images, and has no side over defaultImageSide.
	sizeSample, defaultImageSide = 100, 64
)

// Check implements [kind.Fitter].
func (m *Fitter) Check(s kind.Spec) error {
	switch {
	case s.Task == schema.Regress:
		return fault.Inputf("images can only be classified, and the task is %q", s.Task)
	case s.Normalize == "robust":
		return fault.Inputf(`normalize "robust" is for a table's columns, and does not apply to images`)
	case len(s.Exclude)+len(s.Categorical)+len(s.Numeric)+len(s.Transforms) > 0 || s.Embed:
		return fault.Inputf(
			"exclude, categorical, numeric and transforms are for a table's columns, and do not apply to images")
	case (m.Height != 0 || m.Width != 0) && !schema.ValidImageSize(m.Height, m.Width):
		return fault.Inputf("the image size is %dx%d; the height and the width must each be from 1 to %d", m.Height,
			m.Width, schema.MaxImageSide)
	case m.Crop < 0:
		return fault.Inputf("the crop's padding is %d; it cannot be negative", m.Crop)
	case m.preprocessing(s.Base) == nil:
		return nil
	case s.Normalization() != "standard":
		return fault.Inputf("normalize is %q, and a published model has its own mean and deviation; leave it out",
			s.Normalize)
	case m.Preprocessing != nil:
		return m.Preprocessing.Check()
	}
	return nil
}

// Fit implements [kind.Fitter].
func (m *Fitter) Fit(ctx context.Context, src input.Source, spec kind.Spec) (sets []*kind.Dataset, err error) {
	in, err := newImageInput(ctx, src, cmp.Or(strings.TrimSpace(spec.Label), "label"), m.Column, toFit)
	if err != nil {
		return nil, err
	}
	settings, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	sets, err = kind.Build(ctx, in.Input, fmt.Sprintf("%s %s", spec.CacheKey(), settings),
		func(b *store.Builder) (*kind.Fitted, error) {
			s, err := m.initialSchema(ctx, in, spec)
			if err != nil {
				return nil, err
			}
			// The images are taken to be grey until one is not, which is usually the first or none, and to use all their
			// bits.
			s.Images.Window, s.Features = imagefile.AllBits, make([]schema.Column, len(greyChannels))
			if p := s.Images.Preprocessing; p != nil {
				s.Version, s.Features = schema.PublishedVersion, publishedChannels(p)
			} else if base := spec.Base; base != nil {
				s.Features = make([]schema.Column, len(base.Features))
			}
			for {
				result, err := fitImages(ctx, in, b, spec, &s)
				if !errors.Is(err, input.ErrRestart) {
					return result, err
				} else if err := b.Reset(); err != nil {
					return nil, err
				}
			}
		})
	if err != nil {
		return nil, err
	}
	e := newEncoder(&sets[0].Schema)
	for _, set := range sets {
		set.Encode = e.batchEncoder(0, false)
	}
	sets[0].EncodeHeldOut, sets[0].Encode = sets[0].Encode, e.batchEncoder(m.Crop, m.Flip)
	return sets, nil
}

// initialSchema returns a schema that lacks only its channels. It decodes no image, so that wrong labels or
// settings are found at once.
func (m *Fitter) initialSchema(ctx context.Context, in *imageInput, spec kind.Spec) (s schema.Schema, err error) {
	labels := schema.LabelCounts{Dictionary: schema.NewDictionary(schema.MaxClasses)}
	err = in.read(ctx, false, func(row imageRow) error {
		if row.bad == nil {
			labels.Add(row.label)
		}
		return nil
	})
	if err != nil {
		return s, err
	}
	classes, _, err := labels.Classes(in.Label)
	if err != nil {
		return s, fault.Inputf("%s: %w", in.Name(), err)
	}
	height, width, base := m.Height, m.Width, spec.Base
	if base != nil && !spec.NewLabel && schema.ClassesInBase(&base.Label, classes) != nil {
		classes = base.Label.Classes
	}
	published := m.preprocessing(base)
	switch {
	case published != nil:
		published = published.WithSize(height, width)
		height, width = published.Height, published.Width
	case height == 0 && base != nil:
		height, width = base.Images.Height, base.Images.Width
	case height == 0:
		if height, width, err = in.usualSize(ctx); err != nil {
			return s, err
		}
	}
	if m.Crop >= min(height, width) {
		return s, fault.Inputf("a crop's padding of %d could leave nothing of a %dx%d image; use less", m.Crop, height,
			width)
	}
	return schema.Schema{
		Version: schema.Version, Task: schema.Classify, Normalize: spec.Normalization(),
		Label:  schema.Column{Name: in.Label, Kind: schema.Class, Classes: classes},
		Images: &schema.Images{Column: in.column, Height: height, Width: width, Preprocessing: published},
	}, nil
}

// usualSize returns the default size. Of equally common ones, the first to be so common wins.
func (in *imageInput) usualSize(ctx context.Context) (height, width int, err error) {
	counts, best, seen := map[[2]int]int{}, [2]int{defaultImageSide, defaultImageSide}, 0
	err = in.read(ctx, true, func(row imageRow) error {
		size := [2]int{row.image.Height, row.image.Width}
		if row.encoded != nil {
			var err error
			size[0], size[1], err = imagefile.Size(row.encoded)
			row.fail("", err)
		}
		if row.bad != nil {
			return nil // it is reported when the images are decoded
		}
		if counts[size]++; counts[size] > counts[best] {
			best = size
		}
		if seen++; seen == sizeSample {
			return input.ErrStop
		}
		return nil
	})
	longer := max(best[0], best[1], defaultImageSide)
	shrink := func(side int) int { return max((side*defaultImageSide+longer/2)/longer, 1) }
	return shrink(best[0]), shrink(best[1]), err
}

// fitImages stores the rows and scales the channels. If those are too few, or the images need another
// window, it changes the schema and returns ErrRestart.
func fitImages(
	ctx context.Context, in *imageInput, b *store.Builder, spec kind.Spec, s *schema.Schema,
) (*kind.Fitted, error) {
	p, channels := newPass(in, s), greyChannels
	if len(s.Features) > 1 {
		channels = colourChannels
	}
	train, holdout, split := p.part(b), (*store.Part)(nil), order.NewHoldout(spec.Holdout, spec.Seed)
	if spec.Holdout > 0 {
		holdout = p.part(b)
	}
	intensities, trained := make([]histogram, len(channels)), make([]bool, len(s.Label.Classes))
	var levels imagefile.Levels
	mixed, fitted := false, s.Images.Preprocessing == nil
	err := p.storeRows(ctx, func(row imageRow, stored []float32) error {
		levels, mixed = levels.With(row.image.Levels), mixed || row.image.Levels == imagefile.Levels{}
		if split.Next() {
			return holdout.Append(stored)
		}
		if len(channels) == 1 && !row.image.Grey() {
			s.Features = make([]schema.Column, len(colourChannels))
			return input.ErrRestart
		}
		trained[row.class] = true
		if fitted {
			addToHistograms(intensities, p.pixels(stored))
		}
		return train.Append(stored)
	})
	switch {
	case err != nil:
		return nil, err
	case train.Rows() == 0:
		return nil, fault.Inputf("holding out %v of %s leaves none to train on; hold out less", spec.Holdout,
			table.Count(p.kept, "image"))
	case holdout != nil && holdout.Rows() == 0:
		return nil, fault.Inputf("holding out %v of %s gives none to validate on; hold out more, or nothing",
			spec.Holdout, table.Count(p.kept, "image"))
	}
	base := spec.Base
	if s.Images.Window = levels.Window(mixed); base != nil && base.Images.Window.White > 0 {
		s.Images.Window = base.Images.Window
	}
	if s.Images.Window.White > 0 && s.Images.Window != p.window {
		return nil, input.ErrRestart
	}
	if fitted && base != nil && len(base.Features) == len(channels) {
		s.Version, s.Features, s.Normalize = base.Version, base.Features, base.Normalize
	} else if fitted {
		for i, name := range channels {
			s.Features[i] = schema.Column{Name: name, Kind: schema.Number, Scaling: intensities[i].scaling(s.Normalize)}
		}
	}
	return &kind.Fitted{
		Schema: *s, Notes: slices.Concat(in.Notes, p.Notes(), schema.ClassNotes(s.Label.Classes, trained, p.kept)),
	}, nil
}
