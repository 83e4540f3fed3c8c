package schema

import (
	"cmp"

	"github.com/gyre/gyre/data/internal/format/imagefile"
	"github.com/gyre/gyre/internal/base/fault"
)

// Images is the part of a schema for images. The schema's features are their channels, each a number.
type Images struct {
	// Column is the Parquet column that the training images were in, if any.
	Column string `json:"column,omitempty"`
	Height int    `json:"height"`
	Width  int    `json:"width"`
	// Window is for images of 16 bits.
	Window imagefile.Window `json:"window,omitzero"`
	// Preprocessing, in PublishedVersion, is a published model's. The size and the features follow from it.
	Preprocessing *Preprocessing `json:"preprocessing,omitempty"`
}

const (
	// MaxImageSide keeps a colour image within MaxInputs.
	MaxImageSide = 512
	// maxZoom is how many times larger than its crop a resized image may be.
	maxZoom = 16
)

// ValidImageSize reports whether a row may have that size.
func ValidImageSize(height, width int) bool {
	return min(height, width) >= 1 && max(height, width) <= MaxImageSide
}

// Preprocessing is data.ImagePreprocessing.
type Preprocessing struct {
	// Height and Width are the size that the model takes. It is cut from the centre of the resized image.
	Height int `json:"height"`
	Width  int `json:"width"`
	// ShorterSide, unless it is 0, is what an image's shorter side is resized to, keeping its proportions. Otherwise
	// the image is stretched to ResizeHeight by ResizeWidth or, if those are 0, to Height by Width.
	ShorterSide  int `json:"shorter_side,omitempty"`
	ResizeHeight int `json:"resize_height,omitempty"`
	ResizeWidth  int `json:"resize_width,omitempty"`
	// Filter is "bilinear" or "bicubic".
	Filter string `json:"filter"`
	// RoundCropToEven rounds the crop's offsets to even, as torchvision and timm do. Transformers rounds them down.
	RoundCropToEven bool `json:"round_crop_to_even,omitempty"`
	// Mean and Std standardize red, green and blue, whose values are from 0 to 1.
	Mean [3]float64 `json:"mean"`
	Std  [3]float64 `json:"std"`
}

// Check reports the first setting that is wrong.
func (p *Preprocessing) Check() error {
	height, width := cmp.Or(p.ShorterSide, p.ResizeHeight, p.Height), cmp.Or(p.ShorterSide, p.ResizeWidth, p.Width)
	switch {
	case !ValidImageSize(p.Height, p.Width):
		return fault.Inputf("the model's images are %dx%d; the height and the width must each be from 1 to %d",
			p.Height, p.Width, MaxImageSide)
	case (p.ResizeHeight == 0) != (p.ResizeWidth == 0), p.ShorterSide != 0 && p.ResizeHeight != 0:
		return fault.Inputf("images are resized either by their shorter side, or to both a height and a width")
	case height < p.Height || width < p.Width:
		return fault.Inputf("a crop of %dx%d from images resized to %dx%d needs padding, which Gyre does not support",
			p.Height, p.Width, height, width)
	case max(height, width) > maxZoom*max(p.Height, p.Width):
		return fault.Inputf("images are resized to %dx%d, over the limit of %d times their crop",
			height, width, maxZoom)
	case p.Filter != "bilinear" && p.Filter != "bicubic":
		return fault.Inputf(`the filter for resizing is %q; it must be "bilinear" or "bicubic"`, p.Filter)
	}
	const most = 1e6
	for i, std := range p.Std {
		if usable := std > 1/most && std < most && p.Mean[i] > -most && p.Mean[i] < most; !usable {
			return fault.Inputf("images cannot be standardized by the mean %v and the deviation %v", p.Mean, p.Std)
		}
	}
	return nil
}

// WithSize returns a copy that gives another size, unless that is 0, and resizes in proportion.
func (p *Preprocessing) WithSize(height, width int) *Preprocessing {
	q := *p
	if height > 0 {
		q.Height, q.Width = height, width
		q.ShorterSide = p.ShorterSide * max(height, width) / max(p.Height, p.Width)
		most := maxZoom * max(height, width)
		q.ResizeHeight = min(p.ResizeHeight*height/p.Height, most)
		q.ResizeWidth = min(p.ResizeWidth*width/p.Width, most)
	}
	return &q
}
