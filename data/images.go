package data

import (
	"github.com/gyre/gyre/data/internal/image"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/base/fault"
)

// ImageSpec says that the rows are images to classify: a folder for each class of PNG or JPEG files,
// Parquet with a column of such files' contents, IDX files, or CIFAR-10's binary files. [Spec].Label
// names Parquet's column of labels, and is "label" by default.
type ImageSpec struct {
	// Column names Parquet's column of images. By default it is the only binary one.
	Column string
	// Height and Width are what every image is stretched to. If both are 0 they are the commonest size
	// among the first images, shrunk to at most 64 on the longer side.
	Height, Width int
	// Crop pads a training image with so many black pixels on each side, and cuts its own size out of
	// that at random. Flip mirrors it, left to right, half of the time. Both are drawn again each
	// epoch, from the [Order]'s seed.
	Crop int
	Flip bool
	// Preprocessing, if it is set, is a published model's. It takes the place of the stretch, and of fitted channels.
	// Height and Width then replace its own, and its resize scales along. By default it is that of [Spec].Base.
	Preprocessing *ImagePreprocessing
}

// ImagePreprocessing is how a published model takes images: as RGB, resized as Pillow does, cropped at the centre, and
// standardized by fixed numbers.
type ImagePreprocessing = schema.Preprocessing

// ImageSchema returns a schema with no data behind it, to run a published model as it is. The spec must have a
// Preprocessing. The classes keep their order. A name that comes again gets a number, as in "crane (2)".
func ImageSchema(spec ImageSpec, classes []string) (*Schema, error) {
	if spec.Preprocessing == nil {
		return nil, fault.Inputf("with no images to fit, a schema needs a published model's preprocessing")
	} else if err := (Spec{Images: &spec}).Check(); err != nil {
		return nil, err
	}
	made := newSchema((*image.Fitter)(&spec).PublishedSchema(classes))
	if err := made.Check(); err != nil {
		return nil, err
	}
	return made, nil
}

// ImagePreprocessing returns a copy of the published preprocessing, at the schema's size, or nil if it has none.
func (s *Schema) ImagePreprocessing() *ImagePreprocessing {
	if s.stored.Images == nil || s.stored.Images.Preprocessing == nil {
		return nil
	}
	p := *s.stored.Images.Preprocessing
	return &p
}

// ImageScaling returns each channel's centre and scale, or nil unless the rows are images. An intensity from 0 to 255 is
// encoded as its distance from the centre over the scale, or as 0 if the scale is 0.
func (s *Schema) ImageScaling() (centres, scales []float64) {
	for i := 0; s.stored.Images != nil && i < len(s.stored.Features); i++ {
		centres, scales = append(centres, s.stored.Features[i].Center), append(scales, s.stored.Features[i].Scale)
	}
	return centres, scales
}
