package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
)

func init() {
	Register(Architecture{
		Name: "hf-resnet", Example: "hf-resnet:depths=3-4-6-3", Input: "images", Activation: "relu",
		Configure: func(o Options) (Network, error) {
			r, err := scanHFResNet(o)
			return Network{Build: r.build}, err
		},
		Published: &Published{
			ModelType: "resnet", ParseConfig: parseResNetConfig, Agrees: sameStrides, Prefix: "resnet.",
			Head: []string{"classifier.1"},
		},
	})
}

const maxResNetStages = 8

// hfResNet50 has the defaults of Transformers' ResNetConfig, and the names of its ResNetForImageClassification.
func hfResNet50() imageNetResNet {
	under := func(path string) convNames { return convNames{path + ".convolution", path + ".normalization"} }
	return imageNetResNet{
		stem: 64, depths: []int{3, 4, 6, 3}, widths: []int{256, 512, 1024, 2048}, bottleneck: true,
		names: resNetNames{
			stem: under("resnet.embedder.embedder"), shortcut: under("shortcut"), head: "classifier.1",
			stage: func(i int) string { return fmt.Sprintf("resnet.encoder.stages.%d.layers", i) },
			conv:  func(i int) convNames { return under(fmt.Sprint("layer.", i)) },
		},
	}
}

// scanHFResNet reads arguments such as "basic,depths=2-2,widths=64-128,stem=64".
func scanHFResNet(o Options) (r imageNetResNet, err error) {
	r = hfResNet50()
	// Transformers has ReLU within a block, whatever hidden_act is.
	r.inner, r.outer, r.dropout = ReLU(), o.Activation, o.Dropout
	list := func(what, text string, most int) (numbers []int, err error) {
		for item := range strings.SplitSeq(text, "-") {
			n, err := o.number(what, item, most)
			if err != nil {
				return nil, err
			}
			numbers = append(numbers, n)
		}
		return numbers, nil
	}
	seen := map[string]bool{}
	for _, arg := range o.Args {
		name, value, hasValue := strings.Cut(strings.TrimSpace(arg), "=")
		if hasValue {
			name += "="
		}
		switch name {
		case "depths=":
			r.depths, err = list("depth", value, maxHiddenLayers)
		case "widths=":
			r.widths, err = list("width", value, maxWidth)
		case "stem=":
			r.stem, err = o.number("stem", value, maxWidth)
		case "basic":
			r.bottleneck = false
		case "downsample_in_first_stage":
			r.strideFirstStage = true
		case "downsample_in_bottleneck":
			r.strideEarly = true
		default:
			err = fmt.Errorf("model %q: %w", o.Arch, unknown("setting", name, "depths=", "widths=", "stem=", "basic",
				"downsample_in_first_stage", "downsample_in_bottleneck"))
		}
		if err != nil {
			return r, err
		} else if seen[name] {
			return r, fault.Inputf("model %q: give %q at most once", o.Arch, name)
		}
		seen[name] = true
	}
	switch {
	case len(r.depths) != len(r.widths) || len(r.depths) > maxResNetStages:
		err = fault.Inputf("model %q: it has %d depths and %d widths, and needs one of each for up to %d stages",
			o.Arch, len(r.depths), len(r.widths), maxResNetStages)
	case r.bottleneck && slices.Min(r.widths) < bottleneckReduction:
		err = fault.Inputf("model %q: a bottleneck's width must be at least %d", o.Arch, bottleneckReduction)
	case !r.bottleneck && r.strideEarly:
		err = fault.Inputf("model %q: downsample_in_bottleneck does not apply to basic blocks", o.Arch)
	}
	return r, err
}

func parseResNetConfig(config []byte) (Spec, error) {
	r := hfResNet50()
	c := struct {
		Channels     int    `json:"num_channels"`
		Stem         int    `json:"embedding_size"`
		Widths       []int  `json:"hidden_sizes"`
		Depths       []int  `json:"depths"`
		Block        string `json:"layer_type"`
		Activation   string `json:"hidden_act"`
		InFirstStage bool   `json:"downsample_in_first_stage"`
		InBottleneck bool   `json:"downsample_in_bottleneck"`
	}{Channels: 3, Stem: r.stem, Widths: r.widths, Depths: r.depths, Block: "bottleneck", Activation: "relu"}
	switch err := json.NewDecoder(bytes.NewReader(config)).Decode(&c); {
	case err != nil:
		return Spec{}, fault.Input(err)
	case c.Channels != 3:
		return Spec{}, fault.Inputf("num_channels is %d, and Gyre gives a published model only RGB", c.Channels)
	case c.Block != "basic" && c.Block != "bottleneck":
		return Spec{}, unknown("layer_type", c.Block, "basic", "bottleneck")
	case c.Activation != "relu" && c.Activation != "gelu":
		return Spec{}, unknown("hidden_act", c.Activation, "relu", "gelu")
	case len(c.Depths) == 0 || len(c.Depths) != len(c.Widths):
		return Spec{}, fault.Inputf("depths and hidden_sizes must each have a number for every stage")
	}
	s := Spec{Arch: fmt.Sprintf("hf-resnet:depths=%s,widths=%s,stem=%d", dashed(c.Depths), dashed(c.Widths), c.Stem)}
	if c.Block == "basic" {
		s.Arch += ",basic"
	} else if c.InBottleneck {
		s.Arch += ",downsample_in_bottleneck"
	}
	if c.InFirstStage {
		s.Arch += ",downsample_in_first_stage"
	}
	if c.Activation != "relu" {
		s.Activation = c.Activation
	}
	_, err := scanHFResNet(optionsOfArch(s.Arch))
	return s, err
}

func dashed(numbers []int) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.Itoa(n)
	}
	return strings.Join(texts, "-")
}

func optionsOfArch(arch string) Options {
	o := Options{Arch: arch}
	if _, args, ok := strings.Cut(arch, ":"); ok {
		o.Args = strings.Split(args, ",")
	}
	return o
}

func sameStrides(given, published Spec) bool {
	a, errA := scanHFResNet(optionsOfArch(given.Arch))
	b, errB := scanHFResNet(optionsOfArch(published.Arch))
	return errA == nil && errB == nil && a.strideFirstStage == b.strideFirstStage && a.strideEarly == b.strideEarly
}
