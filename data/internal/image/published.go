package image

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gyre/gyre/data/internal/format/imagefile"
	"github.com/gyre/gyre/data/internal/schema"
)

// preprocessing returns the published one that applies, at its own size, or nil.
func (m *Fitter) preprocessing(base *schema.Schema) *schema.Preprocessing {
	if m.Preprocessing == nil && base != nil {
		return base.Images.Preprocessing
	}
	return m.Preprocessing
}

// PublishedSchema is data.ImageSchema, for a fitter that has been checked.
func (m *Fitter) PublishedSchema(classes []string) schema.Schema {
	p := m.Preprocessing.WithSize(m.Height, m.Width)
	return schema.Schema{
		Version: schema.PublishedVersion, Task: schema.Classify, Normalize: "standard", Features: publishedChannels(p),
		Label:  schema.Column{Name: "label", Kind: schema.Class, Classes: distinct(classes)},
		Images: &schema.Images{Column: m.Column, Height: p.Height, Width: p.Width, Preprocessing: p},
	}
}

// distinct numbers the names that come again. A class with no name gets its index.
func distinct(classes []string) []string {
	names, uses := make([]string, len(classes)), map[schema.Key]int{}
	for i, name := range classes {
		name = cmp.Or(name, strconv.Itoa(i))
		for key := schema.KeyOfName(name); ; key = schema.KeyOfName(name) {
			if uses[key]++; uses[key] == 1 {
				break
			}
			name = fmt.Sprintf("%s (%d)", name, uses[key])
		}
		names[i] = name
	}
	return names
}

func publishedChannels(p *schema.Preprocessing) (channels []schema.Column) {
	for i, name := range colourChannels {
		scaling := schema.Scaling{Center: 255 * p.Mean[i], Scale: 255 * p.Std[i]}
		channels = append(channels, schema.Column{Name: name, Kind: schema.Number, Scaling: scaling})
	}
	return channels
}

func pillowOf(p *schema.Preprocessing) *imagefile.Pillow {
	return &imagefile.Pillow{
		ShorterSide: p.ShorterSide, Height: cmp.Or(p.ResizeHeight, p.Height), Width: cmp.Or(p.ResizeWidth, p.Width),
		Cubic: p.Filter == "bicubic", RoundToEven: p.RoundCropToEven,
	}
}

func checkPublished(s *schema.Schema) error {
	m, p := s.Images, s.Images.Preprocessing
	if p == nil {
		return nil
	}
	alike := func(a, b schema.Column) bool { return a.Scaling == b.Scaling }
	if p.Height != m.Height || p.Width != m.Width || !slices.EqualFunc(s.Features, publishedChannels(p), alike) {
		return errors.New("its size or its channels are not those of its preprocessing")
	}
	return p.Check()
}

func describePublished(p *schema.Preprocessing) string {
	switch {
	case p.ShorterSide > 0:
		return fmt.Sprintf("%s resize of the shorter side to %d, then a centre crop", p.Filter, p.ShorterSide)
	case p.ResizeHeight > 0:
		return fmt.Sprintf("%s resize to %dx%d, then a centre crop", p.Filter, p.ResizeHeight, p.ResizeWidth)
	}
	return p.Filter + " resize"
}
