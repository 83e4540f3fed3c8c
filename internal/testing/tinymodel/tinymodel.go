// Package tinymodel writes Hugging Face folders with random weights, for tests that need only Go.
package tinymodel

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/compute/dims"
)

// The tokens are the bytes, and then the end of a turn and the start of one.
const (
	End        = 256
	Vocabulary = 258
	Width      = 32
)

type object = map[string]any

// Llama returns the folder of a chat model. It hardly ever ends an answer by itself.
func Llama(t testing.TB, context int) string {
	t.Helper()
	shapes := map[string][]int{"model.embed_tokens.weight": {Vocabulary, Width}, "lm_head.weight": {Vocabulary, Width}}
	for _, name := range strings.Fields(`self_attn.q self_attn.k self_attn.v self_attn.o mlp.gate mlp.up mlp.down`) {
		shapes["model.layers.0."+name+"_proj.weight"] = []int{Width, Width}
	}
	for _, name := range strings.Fields(`norm layers.0.input_layernorm layers.0.post_attention_layernorm`) {
		shapes["model."+name+".weight"] = []int{Width}
	}
	return write(t, object{
		"model.safetensors": weights(shapes), "tokenizer.json": tokenizer(),
		"config.json": object{
			"model_type": "llama", "architectures": []string{"LlamaForCausalLM"}, "vocab_size": Vocabulary,
			"hidden_size": Width, "intermediate_size": Width, "num_hidden_layers": 1, "num_attention_heads": 2,
			"max_position_embeddings": context,
		},
		"tokenizer_config.json": object{
			"eos_token": "<end>",
			"chat_template": "{% for m in messages %}<start>{{ m.role }}:{{ m.content }}<end>{% endfor %}" +
				"{% if add_generation_prompt %}<start>assistant:{% endif %}",
		},
	})
}

// Adapter returns the folder of a PEFT adapter for a [Llama].
func Adapter(t testing.TB, base string) string {
	t.Helper()
	const layer = "base_model.model.model.layers.0.self_attn.v_proj."
	return write(t, object{
		"adapter_model.safetensors": weights(map[string][]int{
			layer + "lora_A.weight": {2, Width}, layer + "lora_B.weight": {Width, 2},
		}),
		"adapter_config.json": object{
			"peft_type": "LORA", "r": 2, "base_model_name_or_path": base, "target_modules": []string{"v_proj"},
		},
	})
}

// Bert returns the folder of an encoder: a classifier with some labels, or else a model of sentence embeddings.
func Bert(t testing.TB, labels ...string) string {
	t.Helper()
	const context = 64
	config := object{
		"model_type":              "bert",
		"architectures":           []string{"BertModel"},
		"vocab_size":              Vocabulary,
		"hidden_size":             Width,
		"intermediate_size":       Width,
		"num_hidden_layers":       1,
		"num_attention_heads":     2,
		"max_position_embeddings": context,
	}
	files, shapes := object{"config.json": config, "tokenizer.json": tokenizer()}, map[string][]int{}
	for name, rows := range map[string]int{"word": Vocabulary, "position": context, "token_type": 2} {
		shapes["bert.embeddings."+name+"_embeddings.weight"] = []int{rows, Width}
	}
	for _, name := range strings.Fields(`embeddings.LayerNorm pooler.dense #attention.self.query #attention.self.key
		#attention.self.value #attention.output.dense #attention.output.LayerNorm #intermediate.dense #output.dense
		#output.LayerNorm`) {
		name = "bert." + strings.Replace(name, "#", "encoder.layer.0.", 1)
		if shapes[name+".weight"], shapes[name+".bias"] = []int{
			Width,
			Width,
		}, []int{
			Width,
		}; strings.HasSuffix(
			name,
			"Norm",
		) {
			shapes[name+".weight"] = []int{Width}
		}
	}
	if n, names := len(labels), (object{}); n > 0 {
		for i, label := range labels {
			names[strconv.Itoa(i)] = label
		}
		config["architectures"], config["id2label"] = []string{"BertForSequenceClassification"}, names
		shapes["classifier.weight"], shapes["classifier.bias"] = []int{n, Width}, []int{n}
	} else {
		files["1_Pooling/config.json"] = object{"pooling_mode_mean_tokens": true}
		files["modules.json"] = []object{
			{"type": "sentence_transformers.models.Transformer", "path": ""},
			{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"},
		}
	}
	files["model.safetensors"] = weights(shapes)
	return write(t, files)
}

func tokenizer() object {
	vocabulary, spare := object{}, rune(256)
	for b := range rune(256) {
		spelled := b
		if b <= ' ' || b >= 127 && b <= 160 || b == 173 {
			spelled, spare = spare, spare+1
		}
		vocabulary[string(spelled)] = b
	}
	bytes := object{"type": "ByteLevel", "add_prefix_space": false}
	return object{
		"model": object{
			"type":   "BPE",
			"vocab":  vocabulary,
			"merges": []string{},
		},
		"pre_tokenizer": bytes,
		"decoder":       bytes,
		"added_tokens": []object{
			{"id": End, "content": "<end>", "special": true}, {"id": End + 1, "content": "<start>", "special": true},
		},
	}
}

// weights returns a safetensors file. The logit of End is always 0, far below the largest.
func weights(shapes map[string][]int) []byte {
	header, draws := object{}, rand.New(rand.NewPCG(1, 2))
	var values []float32
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		from, shape := len(values), shapes[name]
		for range dims.Product(shape) {
			value := float32(draws.NormFloat64() / 4)
			if len(shape) == 1 && strings.HasSuffix(name, "weight") {
				value++
			}
			values = append(values, value)
		}
		if name == "lm_head.weight" {
			clear(values[from+End*Width:])
		}
		header[name] = object{"dtype": "F32", "shape": shape, "data_offsets": []int{4 * from, 4 * len(values)}}
	}
	text, _ := json.Marshal(header)
	text = append(text, strings.Repeat(" ", -len(text)&7)...)
	file := append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	file, _ = binary.Append(file, binary.LittleEndian, values)
	return file
}

func write(t testing.TB, files object) string {
	t.Helper()
	dir := t.TempDir()
	for name, value := range files {
		content, isRaw := value.([]byte)
		if !isRaw {
			content, _ = json.Marshal(value)
		}
		path := filepath.Join(dir, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o700) // writing reports it
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
