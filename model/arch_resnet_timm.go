package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
)

func init() {
	Register(Architecture{
		Name:       "timm",
		Example:    "timm:resnet50",
		Input:      "images",
		Activation: "relu",
		Configure:  configureTimm,
		Published: &Published{
			ModelType:   "timm_wrapper",
			ParseConfig: parseTimmConfig,
			Agrees:      sameArch,
			Head:        []string{"fc"},
		},
	})
}

// timmResNets has timm's plain ResNets, with only what they differ in.
var timmResNets = map[string]imageNetResNet{
	"resnet18":          {depths: []int{2, 2, 2, 2}},
	"resnet34":          {depths: []int{3, 4, 6, 3}},
	"resnet26":          {depths: []int{2, 2, 2, 2}, bottleneck: true},
	"resnet50":          {depths: []int{3, 4, 6, 3}, bottleneck: true},
	"resnet101":         {depths: []int{3, 4, 23, 3}, bottleneck: true},
	"resnet152":         {depths: []int{3, 8, 36, 3}, bottleneck: true},
	"wide_resnet50_2":   {depths: []int{3, 4, 6, 3}, bottleneck: true, widening: 2},
	"wide_resnet101_2":  {depths: []int{3, 4, 23, 3}, bottleneck: true, widening: 2},
	"resnext50_32x4d":   {depths: []int{3, 4, 6, 3}, bottleneck: true, groups: 32, widening: 2},
	"resnext101_32x4d":  {depths: []int{3, 4, 23, 3}, bottleneck: true, groups: 32, widening: 2},
	"resnext101_32x8d":  {depths: []int{3, 4, 23, 3}, bottleneck: true, groups: 32, widening: 4},
	"resnext101_32x16d": {depths: []int{3, 4, 23, 3}, bottleneck: true, groups: 32, widening: 8},
	"resnext101_32x32d": {depths: []int{3, 4, 23, 3}, bottleneck: true, groups: 32, widening: 16},
	"resnext101_64x4d":  {depths: []int{3, 4, 23, 3}, bottleneck: true, groups: 64, widening: 4},
}

// timmNames are also torchvision's.
var timmNames = resNetNames{
	stem: convNames{"conv1", "bn1"}, shortcut: convNames{"downsample.0", "downsample.1"}, head: "fc",
	stage: func(i int) string { return fmt.Sprint("layer", i+1) },
	conv:  func(i int) convNames { return convNames{fmt.Sprint("conv", i+1), fmt.Sprint("bn", i+1)} },
}

func findTimmResNet(name string) (imageNetResNet, error) {
	r, ok := timmResNets[name]
	if !ok {
		return r, fault.Inputf("timm's architecture %q is not supported; Gyre has %s", name,
			strings.Join(slices.Sorted(maps.Keys(timmResNets)), ", "))
	}
	return r, nil
}

func configureTimm(o Options) (Network, error) {
	if len(o.Args) != 1 {
		return Network{}, fault.Inputf(`model %q: name one architecture, as in "timm:resnet50"`, o.Arch)
	}
	r, err := findTimmResNet(strings.TrimSpace(o.Args[0]))
	if r.stem, r.widths = 64, []int{64, 128, 256, 512}; r.bottleneck {
		r.widths = []int{256, 512, 1024, 2048}
	}
	r.names, r.inner, r.outer, r.dropout = timmNames, o.Activation, o.Activation, o.Dropout
	return Network{Build: r.build}, err
}

func parseTimmConfig(config []byte) (Spec, error) {
	c := struct {
		Architecture string         `json:"architecture"`
		Args         map[string]any `json:"model_args"`
		Pool         string         `json:"global_pool"`
	}{Pool: "avg"}
	if err := json.NewDecoder(bytes.NewReader(config)).Decode(&c); err != nil {
		return Spec{}, fault.Input(err)
	}
	name, _, _ := strings.Cut(c.Architecture, ".") // a tag may follow, which names the weights
	switch _, err := findTimmResNet(name); {
	case err != nil:
		return Spec{}, err
	case len(c.Args) > 0:
		return Spec{}, fault.Inputf("model_args has %q, and Gyre supports none", slices.Sorted(maps.Keys(c.Args)))
	case c.Pool != "avg":
		return Spec{}, fault.Inputf(`global_pool is %q, and Gyre has only "avg"`, c.Pool)
	}
	return Spec{Arch: "timm:" + name}, nil
}
