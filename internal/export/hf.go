package export

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/trainer/net"
)

// classNames has what the names of each architecture's classes begin with in Transformers. timm's models have none.
var classNames = map[string]string{
	"llama": "Llama", "mistral": "Mistral", "qwen2": "Qwen2", "qwen3": "Qwen3", "gpt": "GPT2", "bert": "Bert",
	"roberta": "Roberta", "distilbert": "DistilBert", "vit": "ViT", "hf-resnet": "ResNet", "timm": "",
}

// pooling matches the arguments that make an encoder give sentence embeddings.
var pooling = regexp.MustCompile(`,embed=(mean|cls)|,normalize`)

func (s source) embeds() bool { return s.Schema.Task() == data.Embed }

// labels returns the names of the head's outputs, or nil for a model with no such head.
func (s source) labels() []string {
	if s.Schema.Task() == data.Regress {
		return []string{s.Schema.Heads()[0].Label}
	}
	return s.Schema.Classes()
}

// publishedName returns that of a parameter in its class of Transformers. An encoder with no head has no prefix.
func (s source) publishedName(name string) string {
	if s.embeds() {
		return strings.TrimPrefix(name, s.architecture().Published.Prefix)
	}
	return name
}

func (s source) checkPublished() error {
	if _, known := classNames[s.architecture().Name]; !known {
		return fault.Inputf("Transformers and timm do not have its architecture; try --format onnx")
	}
	return nil
}

// publishedConfig returns the config.json that the model started from, or nil if that does not describe it.
func (s source) publishedConfig() object {
	c, _ := s.Origin.Files.Config()
	usual := s.architecture().Activation
	if c == nil || c.Spec.Arch != pooling.ReplaceAllString(s.Job.Model, "") ||
		cmp.Or(c.Spec.Activation, usual) != cmp.Or(s.Job.Activation, usual) {
		return nil
	}
	return parseObject(s.Origin.Files[hf.ConfigFile])
}

func writeHF(ctx context.Context, s source, o Options) (*Result, error) {
	if err := s.checkPublished(); err != nil {
		return nil, err
	}
	config := s.publishedConfig()
	if config == nil && s.Schema.Vocabulary() == 0 {
		return nil, fault.Inputf("it was not fine-tuned from a published model with the same settings, " +
			"so it has no config.json; try --format onnx")
	}
	files, err := s.tokenizerFiles()
	if err != nil {
		return nil, err
	}
	network, err := net.Merge(ctx, s.Description, s.stored)
	if err != nil {
		return nil, err
	} else if config == nil {
		d := s.decoder(network)
		if config = d.config(); d.foreign() != "" {
			return nil, fault.Inputf("it has the setting %s, which Transformers' %s lacks", d.foreign(), d.modelType)
		}
	}
	for _, stale := range strings.Fields(`_name_or_path num_labels _num_labels id2label label2id problem_type
		finetuning_task label_names label_descriptions tokenizer_class transformers.js_config`) {
		delete(config, stale)
	}
	config["dtype"] = map[dtype]string{f32: "float32", bf16: "bfloat16"}[o.dtype()]
	config["torch_dtype"] = config["dtype"]
	class := classNames[s.architecture().Name]
	switch p := s.Schema.ImagePreprocessing(); {
	case class == "":
		err = describeTimm(config, p, s.labels())
	case p != nil:
		class, files = class+"ForImageClassification", append(files, processorFile(p))
	case s.embeds():
		class, files = class+"Model", append(files, s.sentenceFiles(network.Params[0].Shape[1])...)
	case s.labels() != nil:
		class += "ForSequenceClassification"
	case class == "GPT2":
		class, files = class+"LMHeadModel", append(files, s.generationFile())
	default:
		class, files = class+"ForCausalLM", append(files, s.generationFile())
	}
	if err != nil {
		return nil, err
	} else if class != "" {
		config["architectures"] = []string{class}
		s.addLabels(config)
	}
	mayShard := class != "" // timm reads only one file
	files = append(files, modelFiles(ctx, network, s.modelEntries(network, o.dtype()), mayShard)...)
	return writeFolder(ctx, o.Out, append(files, jsonFile(hf.ConfigFile, config)))
}

func (s source) addLabels(config object) {
	names, ids := object{}, object{}
	for i, label := range s.labels() {
		names[strconv.Itoa(i)], ids[label] = label, i
	}
	if len(names) == 0 {
		return
	}
	config["id2label"], config["label2id"], config["problem_type"] = names, ids, "single_label_classification"
	if s.Schema.Task() == data.Regress {
		config["problem_type"] = "regression"
	}
}

// modelEntries returns the network's parameters, and those that only PyTorch's model has.
func (s source) modelEntries(network *net.Merged, d dtype) (entries []entry) {
	var counters []entry
	for _, t := range network.Params {
		entries = append(entries, entry{t, s.publishedName(t.Name), d})
		if layer, found := strings.CutSuffix(t.Name, ".running_mean"); found {
			zero := checkpoint.Tensor{Shape: []int{}, Data: []float32{0}}
			counters = append(counters, entry{zero, layer + ".num_batches_tracked", i64})
		}
	}
	if s.embeds() && s.architecture().Name != "distilbert" {
		// Sentence embeddings do not use the pooler. As the identity, it is a fair start for a later fine-tune.
		width := network.Params[0].Shape[1]
		weight := checkpoint.Tensor{Shape: []int{width, width}, Data: make([]float32, width*width)}
		for i := range width {
			weight.Data[i*width+i] = 1
		}
		bias := checkpoint.Tensor{Shape: []int{width}, Data: make([]float32, width)}
		entries = append(entries, entry{weight, "pooler.dense.weight", d}, entry{bias, "pooler.dense.bias", d})
	}
	return slices.Concat(counters, entries) // the widest first, so that all are aligned
}

func (s source) generationFile() file {
	const name = "generation_config.json"
	config := parseObject(s.Origin.Files[name])
	delete(config, "_from_model_config") // which lets config.json override it
	if config["eos_token_id"] = s.Schema.StopTokens(); len(s.Schema.StopTokens()) == 1 {
		config["eos_token_id"] = s.Schema.StopTokens()[0]
	}
	return jsonFile(name, config)
}

// sentenceFiles returns those of Sentence Transformers.
func (s source) sentenceFiles(width int) (files []file) {
	args, kinds := strings.Split(s.Job.Model, ","), []string{"Transformer", "Pooling"}
	if slices.Contains(args, "normalize") {
		kinds = append(kinds, "Normalize")
	}
	var modules []object
	for i, kind := range kinds {
		modules = append(modules, object{
			"idx": i, "name": strconv.Itoa(i), "path": []string{"", "1_Pooling", "2_Normalize"}[i],
			"type": "sentence_transformers.models." + kind,
		})
	}
	const general = "config_sentence_transformers.json"
	if text := s.Origin.Files[general]; text != "" {
		files = append(files, textFile(general, text))
	}
	return append(files, jsonFile("modules.json", modules),
		jsonFile("sentence_bert_config.json", object{"max_seq_length": s.textLength(), "do_lower_case": false}),
		jsonFile("1_Pooling/config.json", object{
			"word_embedding_dimension": width, "pooling_mode_cls_token": slices.Contains(args, "embed=cls"),
			"pooling_mode_mean_tokens": slices.Contains(args, "embed=mean"),
		}))
}
