package net

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// fromPublished completes a job whose weights are not a run's. If they are in a Hugging Face model's folder, or are an
// adapter for one, it takes the network and the preprocessing from there.
func fromPublished(ctx context.Context, j jobspec.Job) (_ jobspec.Job, o trainer.Origin, _ error) {
	adapter, err := hf.ReadAdapter(ctx, j.Weights)
	if err == nil {
		j, err = withBase(ctx, j, adapter)
	}
	if err != nil || len(j.Layers) > 0 || j.Model != "" && architecture(j).Published == nil {
		return j, o, err
	}
	published := cmp.Or(j.Base, j.Weights)
	dir, err := hf.Settings(ctx, published)
	if err != nil {
		return j, o, err
	}
	files, err := hf.ReadFiles(ctx, hf.Folder(dir))
	if err != nil {
		return j, o, err
	}
	c, err := files.Config()
	if err != nil {
		return j, o, fmt.Errorf("%s: %w", published, err)
	} else if c == nil {
		if hf.Folder(dir) == dir && j.Model != "" { // a lone file may lie beside another model's tokenizer
			j.Tokenizer = cmp.Or(j.Tokenizer, tokenizerOf(ctx, published))
		}
		return j, o, nil // reading the weights will say if the path is wrong
	}
	o = trainer.Origin{Files: files, Labels: c.Labels}
	if adapter != nil {
		addAdapter(&o, adapter, c.Architecture.Published)
	}
	if j, err = withNetwork(j, c, files); err != nil {
		return j, o, fmt.Errorf("%s: %w", published, err)
	} else if c.Architecture.Input == "text" {
		j.Tokenizer = cmp.Or(j.Tokenizer, tokenizerOf(ctx, j.Weights), tokenizerOf(ctx, published))
	} else if o.Preprocessing, err = hf.ReadPreprocessing(ctx, hf.Folder(dir)); err == nil && o.Preprocessing == nil {
		err = fault.Inputf("%s has no preprocessor_config.json, which says how the model takes images", published)
	}
	return j, o, err
}

// tokenizerOf returns that of some weights as a job names it, or "". The cache's path would hold only on this machine.
func tokenizerOf(ctx context.Context, weights string) string {
	dir, err := hf.Settings(ctx, weights)
	if err != nil {
		return ""
	} else if path := hf.Tokenizer(ctx, hf.Folder(dir)); path == "" || !hf.IsHub(weights) {
		return path
	}
	return weights
}

// withBase names the frozen weights of a job with LoRA, so that its checkpoints find them from any folder. adapter is
// nil unless the job's weights are one.
func withBase(ctx context.Context, j jobspec.Job, adapter *hf.Adapter) (_ jobspec.Job, err error) {
	switch {
	case adapter == nil && j.Base != "":
		return j, fault.Inputf("base is for weights that are an adapter, and %s is none", j.Weights)
	case adapter == nil && j.LoRA == 0:
		return j, nil
	case adapter == nil:
		j.Base = j.Weights
	case j.Base == "" && (adapter.Base == "" || j.TenantID != ""): // only a job's own paths are held to a tenant's
		return j, fault.Inputf("%s is an adapter for %q; name that model in base (--base)", j.Weights, adapter.Base)
	default:
		if j, err = withAdapter(j, adapter.LoRA); err == nil {
			j.Base, err = hf.Pin(ctx, cmp.Or(j.Base, adapter.Base))
		}
	}
	j.Base = absolute(j.Base)
	return j, err
}

// absolute leaves a URL as it is.
func absolute(base string) string {
	if path, err := filepath.Abs(base); err == nil && base != "" && !storage.IsURL(base) && !hf.IsHub(base) {
		return path
	}
	return base
}

// withAdapter gives a job the settings of the adapter that it goes on from.
func withAdapter(j jobspec.Job, l model.LoRA) (jobspec.Job, error) {
	if jobspec.IsGiven(&j, &j.LoRA) && j.LoRA != l.Rank {
		return j, fault.Inputf("lora is %d, and %s is an adapter of rank %d; "+
			"leave it out, or merge that adapter first (gyre export --format hf)", j.LoRA, j.Weights, l.Rank)
	}
	j.LoRA, j.LoRAAlpha = l.Rank, cmp.Or(j.LoRAAlpha, l.Alpha)
	if !jobspec.IsGiven(&j, &j.LoRADropout) {
		j.LoRADropout = l.Dropout
	}
	if len(j.LoRATargets) == 0 {
		j.LoRATargets = l.Targets
	}
	return j, nil
}

// addAdapter notes the layers that an adapter replaces whole. If the head is one, its labels may not be the base's.
func addAdapter(o *trainer.Origin, a *hf.Adapter, p *model.Published) {
	if a.Labels != nil {
		o.Labels = a.Labels
	}
	for _, t := range a.Whole {
		o.Unfrozen = append(o.Unfrozen, t.Name)
		if len(p.Head) > 0 && t.Name == p.Head[len(p.Head)-1]+".weight" && len(t.Shape) > 0 &&
			t.Shape[0] != len(o.Labels) {
			o.Labels = hf.NumberedLabels(t.Shape[0])
		}
	}
}

// withNetwork gives a job the published network. An encoder with no label learns sentence embeddings.
func withNetwork(j jobspec.Job, c *hf.Config, files hf.Files) (jobspec.Job, error) {
	const usualLength = 1024
	s := c.Spec
	n, err := s.Needs()
	if err != nil {
		return j, err
	}
	length := min(n.Context, usualLength)
	if n.Predicts == "label" && j.Label == "" {
		if j.PairColumn == "" && !files.HasSentences() {
			return j, fault.Inputf("this is an encoder; name the column to predict with label (--label), " +
				"or for sentence embeddings the second text of each pair with pair_column (--pair-column)")
		}
		sentences, err := files.Sentences()
		if s = s.With("embed", sentences.Pooling); err != nil {
			return j, err
		} else if sentences.Normalize {
			s = s.With("normalize", true)
		}
		length = min(cmp.Or(sentences.MaxLength, length), n.Context)
	}
	if j.Model == "" || j.Model == c.Architecture.Name {
		j.Model = s.Arch
	} else if c.Spec = s; !c.Agrees(spec(j)) {
		return j, fault.Inputf("the model is %q, but its %s describes %q; leave the model out", j.Model, hf.ConfigFile,
			s.Arch)
	}
	if j.Activation = cmp.Or(j.Activation, s.Activation); s.Dropout > 0 {
		jobspec.SetDefault(&j, &j.Dropout, s.Dropout)
	}
	if own, _ := needs(j); j.MaxLength == 0 && length < own.Context {
		j.MaxLength = length
	}
	return j, nil
}

// headNotes says what becomes of a published model's head.
func headNotes(d *trainer.Description) []string {
	switch r := (&start{Description: d}).publishedRules(); {
	case r.head == "" || d.Schema.Task() == data.Embed:
		return nil
	case r.units != nil:
		return []string{fmt.Sprintf("the model's head predicts a number, and is kept; "+
			"if the label has other units, --reset %s starts it afresh", r.head)}
	case r.order != nil:
		return []string{"the model's head has the same labels, and is kept"}
	case len(d.Origin.Labels) > 0:
		return []string{
			fmt.Sprintf("the model's head is for %d other labels, so %s starts afresh", len(d.Origin.Labels), r.head),
		}
	}
	return []string{"the model has no head for a label, so one starts afresh"}
}

// Import opens a Hugging Face model, or a PEFT adapter, as it is. Its weights stay in their files.
func (Kind) Import(ctx context.Context, path string) (*trainer.Description, trainer.Model, error) {
	d, err := DescribePublished(ctx, path)
	if d == nil || err != nil {
		return nil, nil, err
	}
	from, err := wholeStart(ctx, d, true)
	if err != nil {
		return nil, nil, err
	}
	if all := from.sources[0]; d.Job.LoRA == 0 {
		if from.config.Base, err = hf.Map(ctx, all.files, all.storedAs, ""); err != nil {
			return nil, nil, err
		}
	}
	p, err := newPool(from.config, func([]checkpoint.Tensor) error { return nil }, from.fill)
	if err != nil {
		return nil, nil, err
	}
	return d, p, nil
}

// DescribePublished returns what a run would say of a Hugging Face model, or of a PEFT adapter, that it had not
// changed. It returns nil and no error for any other path.
func DescribePublished(ctx context.Context, path string) (*trainer.Description, error) {
	if !hf.IsModel(ctx, path) {
		return nil, nil
	}
	path, err := hf.Pin(ctx, path)
	if err != nil {
		return nil, err
	}
	d := &trainer.Description{}
	job := jobspec.Job{Weights: path, Label: "label"}
	d.Job, d.Origin, err = fromPublished(ctx, job)
	if err == nil && d.Origin.Labels == nil && d.Origin.Files.HasSentences() {
		d.Job, d.Origin, err = fromPublished(ctx, jobspec.Job{Weights: path})
	}
	if err != nil {
		return nil, err
	}
	c, _ := d.Origin.Files.Config()
	n, _ := needs(d.Job)
	switch labels := d.Origin.Labels; {
	case c == nil:
		return nil, fault.Inputf("it has no %s", hf.ConfigFile)
	case c.MultiLabel:
		return nil, fault.Inputf("its problem_type is multi_label_classification, which Gyre does not support")
	case n.Input == "text" && n.Predicts != "label":
		d.Job.Label = ""
	case labels == nil:
		return nil, fault.Inputf("the model has no head that predicts a label; fine-tune it first, with gyre train")
	case len(labels) == 1:
		d.Job.Task = string(data.Regress)
	}
	s := Kind{}.Data(d.Job).Spec
	if s.Images != nil {
		s.Images.Preprocessing = d.Origin.Preprocessing
		d.Schema, err = data.ImageSchema(*s.Images, d.Origin.Labels)
	} else if s.Text.Tokenizer, err = hf.Settings(ctx, d.Job.Tokenizer); err == nil {
		if s.Text.Tokenizer == "" {
			return nil, fault.Inputf("it has no tokenizer")
		}
		d.Schema, err = data.TextSchema(ctx, s, d.Origin.Labels)
	}
	if err == nil && len(d.Origin.Labels) > 1 { // which tells equal names apart
		d.Origin.Labels = slices.Clone(d.Schema.Classes())
	}
	return d, err
}
