package export

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/trainer/net"
	"github.com/gyre/gyre/model"
)

// classifierModule matches the modules that PEFT always saves whole for sequence classification.
var classifierModule = regexp.MustCompile(`^(pre_)?classifier`)

func writePEFT(ctx context.Context, s source, o Options) (*Result, error) {
	if s.Job.LoRA == 0 {
		return nil, fault.Inputf("it has no adapters, since it was not trained with --lora; try --format hf")
	} else if err := s.checkPublished(); err != nil {
		return nil, err
	}
	files, err := s.tokenizerFiles()
	if err != nil {
		return nil, err
	}
	network, err := net.Merge(ctx, s.Description, s.stored)
	if err != nil {
		return nil, err
	}
	config := object{
		"peft_type":               "LORA",
		"task_type":               nil,
		"base_model_name_or_path": s.Job.Base,
		"revision":                nil,
		"r":                       s.Job.LoRA,
		"lora_alpha":              cmp.Or(s.Job.LoRAAlpha, float64(2*s.Job.LoRA)),
		"lora_dropout":            s.Job.LoRADropout,
		"bias":                    "none",
		"fan_in_fan_out":          s.architecture().Name == "gpt",
		"inference_mode":          true,
	}
	if hf.IsHub(s.Job.Base) {
		name, revision, _ := strings.Cut(strings.TrimPrefix(s.Job.Base, "hf://"), "@")
		config["base_model_name_or_path"], config["revision"] = name, cmp.Or(revision, "main")
	}
	switch p := s.Schema.ImagePreprocessing(); {
	case p != nil:
		files = append(files, processorFile(p))
	case s.embeds():
		config["task_type"] = "FEATURE_EXTRACTION"
	case s.labels() != nil:
		config["task_type"] = "SEQ_CLS"
	default:
		config["task_type"], files = "CAUSAL_LM", append(files, s.generationFile())
	}
	if s.labels() != nil {
		files = append(files, jsonFile(hf.LabelsFile, s.labels()))
	}
	entries := s.adapterEntries(network, config)
	files = append(files, safetensorsFile(ctx, "adapter_model.safetensors", network, entries))
	return writeFolder(ctx, o.Out, append(files, jsonFile("adapter_config.json", config)))
}

// adapterEntries returns the adapters, and the modules that were trained whole. It names both in the config.
func (s source) adapterEntries(network *net.Merged, config object) (entries []entry) {
	const wrapper = "base_model.model."
	layerOf := func(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }
	moduleOf := func(name string) string { return cmp.Or(classifierModule.FindString(name), layerOf(name)) }
	var whole, adapted []string
	others := []string{"pooler.dense"} // which an encoder has in Transformers, and not for Gyre's sentence embeddings
	for _, t := range network.Params {
		name := hf.ModuleName(s.publishedName(t.Name))
		if !network.IsFrozen(t.Name) || classifierModule.MatchString(name) {
			whole = append(whole, moduleOf(name))
		}
	}
	for _, t := range network.Params {
		name := hf.ModuleName(s.publishedName(t.Name))
		switch _, hasAdapter := network.Adapters[layerOf(t.Name)+net.AdapterDown]; {
		case slices.Contains(whole, moduleOf(name)): // with any adapter merged
			entries, others = append(entries, entry{t, wrapper + name, f32}), append(others, layerOf(name))
		case !hasAdapter:
			others = append(others, layerOf(name))
		case strings.HasSuffix(name, ".weight"):
			adapted = append(adapted, layerOf(name))
			for _, part := range []string{net.AdapterDown, net.AdapterUp} {
				entries = append(
					entries,
					entry{network.Adapters[layerOf(t.Name)+part], wrapper + layerOf(name) + part, f32},
				)
			}
		}
	}
	config["target_modules"], config["modules_to_save"] = targetModules(adapted, others), slices.Compact(whole)
	return entries
}

// targetModules returns the shortest ends of names that match just the adapted layers, or else a regular expression.
func targetModules(adapted, others []string) any {
	for _, start := range []*regexp.Regexp{regexp.MustCompile(`^.*\.`), regexp.MustCompile(`^.*\.\d+\.`)} {
		var ends []string
		for _, layer := range adapted {
			ends = append(ends, start.ReplaceAllString(layer, ""))
		}
		ends = slices.Compact(slices.Sorted(slices.Values(ends)))
		if !slices.ContainsFunc(others, model.LoRA{Targets: ends}.Names) {
			return ends
		}
	}
	return strings.ReplaceAll(strings.Join(adapted, "|"), ".", `\.`)
}
