package image

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/gyre/gyre/data/internal/format/imagefile"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
)

const imageKey = "image"

// Instances implements [kind.Kind].
func (Kind) Instances(s *schema.Schema) ([]kind.Field, kind.InstanceEncoder, error) {
	return []kind.Field{{Name: imageKey}}, kind.EachInstance(newLayout(s).inputs(), imageInstance(s)), nil
}

func imageInstance(s *schema.Schema) func([]float32, []byte) (string, error) {
	e := newEncoder(s)
	return func(x []float32, row []byte) (string, error) {
		key, value := kind.JSONMember(row, imageKey, cmp.Or(s.Images.Column, imageKey), "b64")
		if value == nil {
			return key, kind.ErrNoValue
		}
		var text string
		if _, value = kind.JSONMember(value, "b64"); json.Unmarshal(value, &text) != nil {
			return key, errors.New("it must be a PNG or JPEG file in base64")
		}
		if _, content, found := strings.Cut(text, ";base64,"); found { // as in a data URL
			text = content
		}
		file, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return key, fmt.Errorf("it must be a PNG or JPEG file in base64: %w", err)
		}
		image, err := imagefile.Decode(file, e.target(), e.window)
		if err == nil {
			e.encode(x, image.WithChannels(e.channels).Pix)
		}
		return key, err
	}
}
