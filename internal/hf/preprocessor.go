package hf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/sys/storage"
)

const preprocessorFile = "preprocessor_config.json"

// ReadPreprocessing returns how a folder's model takes images: as its preprocessor_config.json says, or else as timm's
// pretrained_cfg in its config.json does. It returns nil if the folder has neither.
func ReadPreprocessing(ctx context.Context, dir string) (*data.ImagePreprocessing, error) {
	var config struct {
		ModelType string          `json:"model_type"`
		Timm      json.RawMessage `json:"pretrained_cfg"`
	}
	var processor json.RawMessage
	err := cmp.Or(decodeFile(ctx, dir, ConfigFile, &config), decodeFile(ctx, dir, preprocessorFile, &processor))
	if err != nil {
		return nil, err
	}
	var p *data.ImagePreprocessing
	name := preprocessorFile
	switch {
	case processor != nil:
		p, err = parseProcessor(processor, config.ModelType)
	case config.Timm != nil && string(config.Timm) != "null":
		name = ConfigFile
		p, err = parseTimmPreprocessing(config.Timm)
	}
	if err != nil {
		return nil, fault.Inputf("%s: %w", storage.Join(dir, name), err)
	}
	return p, nil
}

// imageProcessor is what Gyre reads of the settings of Transformers' image processors.
type imageProcessor struct {
	Type    string `json:"image_processor_type"`
	OldType string `json:"feature_extractor_type"`
	Code    any    `json:"auto_map"`

	Resize     bool            `json:"do_resize"`
	Size       json.RawMessage `json:"size"`
	Square     bool            `json:"default_to_square"`
	Resample   int             `json:"resample"`
	CropPct    float64         `json:"crop_pct"`
	CenterCrop bool            `json:"do_center_crop"`
	CropSize   json.RawMessage `json:"crop_size"`
	Pad        bool            `json:"do_pad"`

	Rescale       bool       `json:"do_rescale"`
	RescaleFactor float64    `json:"rescale_factor"`
	Normalize     bool       `json:"do_normalize"`
	Mean          perChannel `json:"image_mean"`
	Std           perChannel `json:"image_std"`
}

// processorEndings are what the names of one processor's classes differ in.
var processorEndings = regexp.MustCompile(`(ImageProcessor(Fast|Pil)?|FeatureExtractor)$`)

// pillowFilters has the filters by their numbers in Pillow.
var pillowFilters = map[int]string{2: "bilinear", 3: "bicubic"}

// parseProcessor reads preprocessor_config.json. If that names no processor, the model's type does.
func parseProcessor(text []byte, modelType string) (*data.ImagePreprocessing, error) {
	var c imageProcessor
	if err := json.Unmarshal(text, &c); err != nil {
		return nil, err
	}
	name := cmp.Or(c.Type, c.OldType, map[string]string{"resnet": "ConvNext", "vit": "ViT"}[modelType])
	family := processorEndings.ReplaceAllString(name, "")
	half := perChannel{0.5, 0.5, 0.5}
	c = imageProcessor{Resize: true, Rescale: true, RescaleFactor: 1. / 255, Normalize: true, Mean: half, Std: half}
	var size imageSize
	switch family {
	case "ConvNext":
		size.shortest, c.Resample, c.CropPct = convNextStretches, 3, 0.875
	case "ViT":
		size.height, size.width, c.Resample, c.Square = 224, 224, 2, true
	case "":
		return nil, fmt.Errorf("it has no image_processor_type, and Gyre knows none for the model type %q", modelType)
	default:
		return nil, fmt.Errorf("its image_processor_type is %q, and Gyre has only ConvNext's and ViT's", name)
	}
	if err := json.Unmarshal(text, &c); err != nil {
		return nil, err
	}
	var crop imageSize
	err := size.parse("size", c.Size, c.Square)
	if err == nil && c.CenterCrop {
		err = crop.parse("crop_size", c.CropSize, true)
	}
	switch {
	case err != nil:
		return nil, err
	case c.Code != nil:
		return nil, errors.New("its auto_map asks for trust_remote_code, and Gyre runs no such code")
	case c.Pad:
		return nil, errors.New("do_pad is not supported")
	case pillowFilters[c.Resample] == "":
		return nil, fmt.Errorf("resample is %d, and Gyre has only 2 (bilinear) and 3 (bicubic)", c.Resample)
	case c.CenterCrop && crop.height == 0:
		return nil, errors.New("do_center_crop needs a crop_size with a height and a width")
	// A ViT takes only images of its own size, and resizing leaves those as they are.
	case !c.Resize && (family != "ViT" || c.CenterCrop):
		return nil, errors.New("do_resize is false, and Gyre must bring all images to one size")
	}
	p := &data.ImagePreprocessing{
		Height: size.height, Width: size.width, ShorterSide: size.shortest, Filter: pillowFilters[c.Resample],
	}
	if family == "ConvNext" {
		if err := c.resizeAsConvNext(p, crop); err != nil {
			return nil, err
		}
	}
	if c.CenterCrop {
		if p.ShorterSide == 0 && (p.Height != crop.height || p.Width != crop.width) {
			p.ResizeHeight, p.ResizeWidth = p.Height, p.Width
		}
		p.Height, p.Width = crop.height, crop.width
	} else if p.Height == 0 {
		return nil, errors.New("a size with a shortest_edge needs do_center_crop, to bring all images to one size")
	}
	p.Mean, p.Std = c.standardization()
	return p, p.Check()
}

// convNextStretches is the size from which ConvNext's processor stretches an image, and crops nothing.
const convNextStretches = 384

func (c *imageProcessor) resizeAsConvNext(p *data.ImagePreprocessing, crop imageSize) (err error) {
	side := p.ShorterSide
	p.Height, p.Width, p.ShorterSide = side, side, 0
	switch {
	case side == 0:
		return errors.New("the size of ConvNext's processor must have a shortest_edge")
	case side >= convNextStretches:
		return nil
	case c.CenterCrop && (crop.height != side || crop.width != side):
		return errors.New("do_center_crop after the crop of crop_pct is not supported")
	}
	p.ShorterSide, err = beforeCrop(side, c.CropPct)
	return err
}

// beforeCrop returns the length of which a side is the given share.
func beforeCrop(side int, share float64) (int, error) {
	if share < 0.1 || share > 1 {
		return 0, fmt.Errorf("crop_pct is %v; it must be from 0.1 to 1", share)
	}
	return int(float64(side) / share), nil
}

// standardization folds rescaling into a mean and a deviation for values from 0 to 1.
func (c *imageProcessor) standardization() (mean, std perChannel) {
	white := 255.0
	if c.Rescale {
		white *= c.RescaleFactor
	}
	if math.Abs(white-1) < 1e-12 {
		white = 1
	}
	if mean, std = c.Mean, c.Std; !c.Normalize {
		mean, std = perChannel{}, perChannel{1, 1, 1}
	}
	for i := range mean {
		mean[i], std[i] = mean[i]/white, std[i]/white
	}
	return mean, std
}

// An imageSize has a height and a width, or else the length of the shorter side.
type imageSize struct{ height, width, shortest int }

// parse reads a number, a pair or a dictionary. Null or no text leaves the size as it is.
func (s *imageSize) parse(field string, text json.RawMessage, square bool) error {
	var side int
	var pair []int
	var named map[string]int
	switch {
	case text == nil || string(text) == "null":
		return nil
	case json.Unmarshal(text, &side) == nil && square:
		*s = imageSize{height: side, width: side}
	case side != 0:
		*s = imageSize{shortest: side}
	case json.Unmarshal(text, &pair) == nil && len(pair) == 2:
		*s = imageSize{height: pair[0], width: pair[1]}
	case json.Unmarshal(text, &named) == nil:
		*s = imageSize{named["height"], named["width"], named["shortest_edge"]}
		for _, key := range slices.Sorted(maps.Keys(named)) {
			if named[key] != 0 && key != "height" && key != "width" && key != "shortest_edge" {
				return fmt.Errorf("%q in %s is not supported", key, field)
			}
		}
	default:
		*s = imageSize{}
	}
	if s.shortest > 0 && s.height == 0 && s.width == 0 || s.shortest == 0 && min(s.height, s.width) > 0 {
		return nil
	}
	return fmt.Errorf("%s must be a whole number above 0, or have a height and a width, or a shortest_edge", field)
}

// perChannel has a number for each of red, green and blue. In JSON, one number stands for all.
type perChannel [3]float64

func (p *perChannel) UnmarshalJSON(text []byte) error {
	values := make([]float64, 1)
	switch {
	case string(text) == "null":
	case json.Unmarshal(text, &values[0]) != nil && json.Unmarshal(text, &values) != nil,
		len(values) != 1 && len(values) != len(p):
		return fmt.Errorf("a mean or a std is %.64q; it must be one number, or one each for red, green and blue", text)
	default:
		copy(p[:], slices.Repeat(values, len(p)))
	}
	return nil
}

// parseTimmPreprocessing reads a pretrained_cfg as timm's resolve_data_config does, for the size of training.
func parseTimmPreprocessing(text []byte) (*data.ImagePreprocessing, error) {
	c := struct {
		Size          []int      `json:"input_size"`
		Interpolation string     `json:"interpolation"`
		CropPct       float64    `json:"crop_pct"`
		CropMode      string     `json:"crop_mode"`
		Mean          perChannel `json:"mean"`
		Std           perChannel `json:"std"`
	}{[]int{3, 224, 224}, "bicubic", 0.875, "center", perChannel{0.485, 0.456, 0.406}, perChannel{0.229, 0.224, 0.225}}
	if err := json.Unmarshal(text, &c); err != nil {
		return nil, err
	} else if len(c.Size) != 3 || c.Size[0] != 3 {
		return nil, fmt.Errorf("input_size is %v; it must be 3 channels, a height and a width", c.Size)
	} else if c.Interpolation != "bilinear" && c.Interpolation != "bicubic" {
		return nil, fmt.Errorf(`interpolation is %q, and Gyre has only "bilinear" and "bicubic"`, c.Interpolation)
	}
	p := &data.ImagePreprocessing{
		Height: c.Size[1], Width: c.Size[2], Filter: c.Interpolation, RoundCropToEven: true, Mean: c.Mean, Std: c.Std,
	}
	height, err := beforeCrop(p.Height, c.CropPct)
	switch {
	case err != nil:
		return nil, err
	case c.CropMode == "squash":
		p.ResizeHeight = height
		p.ResizeWidth, _ = beforeCrop(p.Width, c.CropPct)
	case c.CropMode != "center":
		return nil, fmt.Errorf(`crop_mode is %q, and Gyre has only "center" and "squash"`, c.CropMode)
	case p.Height != p.Width:
		return nil, fmt.Errorf(`input_size is %v, and the crop_mode "center" is supported only for a square`, c.Size)
	default:
		p.ShorterSide = height
	}
	return p, p.Check()
}
