package net

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/pattern"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// A start is where a network's first weights come from: its job's weights and, under an adapter, the base.
type start struct {
	*trainer.Description
	config  model.Config
	sources []*source // a later one overwrites an earlier
	// unfilled has the parameters that no source has.
	unfilled []string
}

// newStart maps the base of a job that has one. With fresh, it also finds what fills the other parameters. run is the
// one that the job's weights are of, or nil.
func newStart(ctx context.Context, d, run *trainer.Description, c model.Config, fresh bool) (*start, error) {
	s := &start{Description: d, config: c}
	if d.Job.LoRA == 0 && (!fresh || d.Job.Weights == "") {
		return s, nil
	}
	own, err := parametersOf(c)
	if err != nil {
		return nil, err
	}
	r := s.publishedRules()
	if d.Job.LoRA > 0 {
		if own, err = s.mapBase(ctx, own, r, fresh); err != nil {
			return nil, err
		}
	}
	switch {
	case !fresh:
		return s, nil
	case run != nil:
		r = rules{reset: r.reset, growth: growthOf(d, run)}
	case d.Job.LoRA > 0: // what a PEFT adapter lacks comes from the base
		r.reset, r.afresh = nil, slices.Concat(r.reset, r.afresh)
		r.optional = slices.Concat(r.optional, d.Origin.Unfrozen)
	}
	if d.Job.LoRA == 0 || !s.startsFromBase() {
		weights, err := openSource(ctx, d.Job.Weights, own, r)
		if err != nil {
			return nil, err
		}
		s.sources = append(s.sources, weights)
	}
	for _, t := range own {
		if !s.fills(t.Name) {
			s.unfilled = append(s.unfilled, t.Name)
		}
	}
	return s, nil
}

// wholeStart is newStart for a model that is used as it is, and so must lack nothing. If it is published, its weights
// fill it. Otherwise a checkpoint will.
func wholeStart(ctx context.Context, d *trainer.Description, published bool) (*start, error) {
	c, err := config(d, 0, false, model.Place{})
	if err == nil && published {
		err = Kind{}.Identify(ctx, d)
	}
	if err != nil {
		return nil, err
	}
	s, err := newStart(ctx, d, nil, c, published)
	if err == nil && len(s.unfilled) > 0 {
		return nil, fault.Inputf("the weights lack %s; fine-tune the model first", s.unfilled[0])
	}
	return s, err
}

// startsFromBase reports whether the job's weights are its base, and so have no adapter.
func (s *start) startsFromBase() bool { return s.Job.Base == absolute(s.Job.Weights) }

func (s *start) fills(name string) bool {
	return slices.ContainsFunc(s.sources, func(from *source) bool { return from.fills(name) })
}

func (s *start) fill(live []checkpoint.Tensor) error {
	for _, from := range s.sources {
		if err := from.fill(live); err != nil {
			return err
		}
	}
	return nil
}

// parametersOf returns all of a network's but its adapters', with no Data.
func parametersOf(c model.Config) ([]checkpoint.Tensor, error) {
	c.LoRA = model.LoRA{}
	params, err := c.Parameters()
	return tensors.View(params), err
}

// publishedRules lets a published model's head differ from the network's. Its last layer is kept only for the same
// labels.
func (s *start) publishedRules() rules {
	r, p := rules{reset: s.Job.Reset}, architecture(s.Job).Published
	if s.Origin.Files == nil || p == nil || len(p.Head) == 0 {
		return r
	}
	r.optional, r.surplus, r.head = p.Head, slices.Concat(p.Head, p.OtherHeads), p.Head[len(p.Head)-1]
	if r.order = headOrder(s.Origin.Labels, s.Schema); r.order == nil {
		r.afresh = []string{r.head}
	} else if s.Schema.Task() == data.Regress {
		r.units = &s.Schema.Heads()[0]
	}
	return r
}

// headOrder returns the output of a published head for each class of the data, or nil if the labels differ. Classes
// that are the numbers from 0 on stand for the outputs in their order.
func headOrder(labels []string, schema *data.Schema) (order []int) {
	classes := schema.Classes()
	if schema.Task() == data.Regress && len(labels) == 1 {
		return []int{0}
	} else if len(classes) != len(labels) {
		return nil
	}
	byName := func(class string) int {
		return slices.IndexFunc(labels, func(label string) bool { return strings.EqualFold(label, class) })
	}
	byNumber := func(class string) int {
		if n, err := strconv.Atoi(class); err == nil && n < len(labels) {
			return n
		}
		return -1
	}
	for _, find := range []func(string) int{byName, byNumber} {
		order = order[:0]
		for _, class := range classes {
			order = append(order, find(class))
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(order)))
		if len(order) > 0 && len(distinct) == len(order) && distinct[0] == 0 {
			return order
		}
	}
	return nil
}

// isFrozen reports whether LoRA leaves a parameter of the published network as it is.
func isFrozen(d *trainer.Description, name string) bool {
	p, layer := architecture(d.Job).Published, name[:max(strings.LastIndexByte(name, '.'), 0)]
	inHead := p != nil && p.InHead(name) && !loRA(d.Job).Names(layer)
	return !inHead && !pattern.Match(d.Origin.Unfrozen, name)
}

// mapBase gives the configuration its frozen weights, and returns the parameters that are left.
func (s *start) mapBase(
	ctx context.Context,
	params []checkpoint.Tensor,
	r rules,
	fresh bool,
) ([]checkpoint.Tensor, error) {
	j := s.Job
	if r.head != "" && (!fresh || pattern.Match(s.Origin.Unfrozen, r.head+".weight")) {
		r.afresh = []string{r.head}
	}
	base, err := openSource(ctx, j.Base, params, r)
	if err != nil {
		return nil, fmt.Errorf("the adapter's base: %w", err)
	}
	if digest, err := hf.Digest(ctx, base.files); err != nil {
		return nil, err
	} else if s.Origin.Digest != digest {
		return nil, fault.Inputf("%s does not have the weights that the adapter was trained on; restore them", j.Base)
	}
	frozen := maps.Clone(base.storedAs)
	maps.DeleteFunc(frozen, func(name, _ string) bool { return !isFrozen(s.Description, name) })
	if s.config.Base, err = hf.Map(ctx, base.files, frozen, j.Quantize); err != nil {
		return nil, err
	}
	s.sources = append(s.sources, base)
	all, err := s.config.Parameters()
	return slices.DeleteFunc(tensors.View(all), func(t checkpoint.Tensor) bool { return frozen[t.Name] != "" }), err
}

// Identify implements [trainer.FineTuner].
func (Kind) Identify(ctx context.Context, d *trainer.Description) error {
	if d.Job.LoRA == 0 {
		return nil
	}
	files, err := hf.OpenWeights(ctx, d.Job.Base)
	if err == nil {
		d.Origin.Digest, err = hf.Digest(ctx, files)
	}
	return err
}

// assumeBase gives a configuration frozen weights that have no values, so that it can be estimated before a download.
func assumeBase(d *trainer.Description, c model.Config) (model.Config, error) {
	if d.Job.LoRA == 0 {
		return c, nil
	}
	stored := "float32"
	if published, _ := d.Origin.Files.Config(); published != nil {
		stored = published.Type
	}
	params, err := parametersOf(c)
	c.Base = map[string]model.BaseTensor{}
	for _, t := range params {
		if isFrozen(d, t.Name) {
			c.Base[t.Name] = model.BaseTensor{
				Shape: t.Shape,
				Type:  hf.BaseType(t.Name, t.Shape, stored, d.Job.Quantize),
			}
		}
	}
	return c, err
}
