package schema

import "github.com/gyre/gyre/data/internal/format/imagefile"

// Images is the part of a schema for images. The schema's features are their channels, each a number.
type Images struct {
	// Column is the Parquet column that the training images were in, if any.
	Column string `json:"column,omitempty"`
	Height int    `json:"height"`
	Width  int    `json:"width"`
	// Window is for images of 16 bits.
	Window imagefile.Window `json:"window,omitzero"`
}
