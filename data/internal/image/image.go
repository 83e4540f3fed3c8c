// Package image reads labelled images from folders, Parquet, IDX and CIFAR-10 files. Each image is decoded and resized
// once, and stored as bytes. Normalization, random crops and flips happen as each batch is drawn.
package image

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gyre/gyre/data/internal/schema"
)

// Kind implements [kind.Kind].
type Kind struct{}

var greyChannels, colourChannels = []string{"grey"}, []string{"red", "green", "blue"}

// imageScalings describes each way to normalize.
var imageScalings = map[string]string{"standard": "standardized", "minmax": "divided by 255", "none": "not scaled"}

// Check implements [kind.Kind].
func (Kind) Check(s *schema.Schema) error {
	m, versions := s.Images, []int{schema.NonTableVersion, schema.Version}
	if m.Preprocessing != nil {
		versions = []int{schema.PublishedVersion}
	}
	switch {
	case !slices.Contains(versions, s.Version) || s.Raw:
		return fmt.Errorf("it is for images, and its version is %d", s.Version)
	case s.Text != nil || s.Graph != nil || len(s.Transforms) > 0:
		return errors.New("it is for images, and for other rows too")
	case s.Task != schema.Classify:
		return fmt.Errorf("it is for images, and its task is %q", s.Task)
	case !schema.ValidImageSize(m.Height, m.Width):
		return fmt.Errorf("its images are %dx%d", m.Height, m.Width)
	case !m.Window.Valid():
		return fmt.Errorf("its window for 16-bit images is %+v", m.Window)
	case len(s.Features) != len(greyChannels) && len(s.Features) != len(colourChannels):
		return fmt.Errorf("its images have %d channels", len(s.Features))
	case imageScalings[s.Normalize] == "":
		return fmt.Errorf("its normalization is %q", s.Normalize)
	}
	for _, c := range s.Features {
		if err := c.Check(schema.Number); err != nil {
			return err
		}
		if inputs := lookupTable(c.Scaling); slices.ContainsFunc(inputs[:], schema.NotFinite) {
			return fmt.Errorf("channel %q has centre %v and scale %v", c.Name, c.Center, c.Scale)
		}
	}
	return cmp.Or(checkPublished(s), s.Label.Check(schema.Class))
}

// Shape implements [kind.Kind].
func (Kind) Shape(s *schema.Schema) []int {
	m := s.Images
	return []int{m.Height, m.Width, len(s.Features)}
}

// Summary implements [kind.Kind].
func (Kind) Summary(s *schema.Schema) string {
	m := s.Images
	kind := "colour"
	if len(s.Features) == 1 {
		kind = "grey"
	}
	return fmt.Sprintf("%s %q (%d classes) from %dx%d %s images", s.Task, s.Label.Name, len(s.Label.Classes), m.Height,
		m.Width, kind)
}

// Decisions implements [kind.Kind].
func (Kind) Decisions(s *schema.Schema) []string {
	m := s.Images
	lines := []string{fmt.Sprintf("images: brought to %dx%d, height by width", m.Height, m.Width)}
	if m.Preprocessing != nil {
		lines[0] += ", as published: " + describePublished(m.Preprocessing)
	}
	if m.Window.White > 0 {
		lines[0] += fmt.Sprintf("; of 16-bit values, %d is black and %d is white", m.Window.Black, m.Window.White)
	}
	for _, c := range s.Features {
		line := fmt.Sprintf("%q: channel, %s", c.Name, imageScalings[s.Normalize])
		if c.Scale == 0 {
			line = fmt.Sprintf("%q: channel, constant, so always 0", c.Name)
		} else if s.Normalize == "standard" {
			line += fmt.Sprintf(" from mean %.1f and deviation %.1f", c.Center, c.Scale)
		}
		lines = append(lines, line)
	}
	return lines
}
