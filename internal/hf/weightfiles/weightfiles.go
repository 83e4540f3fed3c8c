// Package weightfiles says which files of a Hugging Face model hold its weights and its settings. A download and a
// reader both ask it, so they agree.
package weightfiles

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
)

const (
	// Index names the shard of each tensor.
	Index = "model.safetensors.index.json"
	// MaxIndexBytes is the limit of its size.
	MaxIndexBytes = 64 << 20

	whole   = "model.safetensors"
	adapter = "adapter_model.safetensors"
	suffix  = ".safetensors"
)

// Matters reports whether [Choose] or [RefusePickles] needs to know of a file.
func Matters(name string) bool {
	return name == Index || strings.HasSuffix(name, suffix) || isPickle(name)
}

func isPickle(name string) bool {
	return name != "training_args.bin" &&
		slices.Contains([]string{".bin", ".pt", ".pth", ".ckpt", ".pkl"}, path.Ext(name))
}

// Choose returns the safetensors to read among a folder's files, or nil. As in Transformers, model.safetensors comes
// before the shards that an index names. Shards with no index come next, and a PEFT adapter last.
func Choose(names []string, readIndex func() ([]byte, error)) ([]string, error) {
	if slices.Contains(names, whole) {
		return []string{whole}, nil
	} else if slices.Contains(names, Index) {
		text, err := readIndex()
		if err != nil {
			return nil, err
		}
		return indexed(text, names)
	}
	var shards []string
	for _, name := range names {
		if isShard, _ := path.Match("model-*"+suffix, name); isShard {
			shards = append(shards, name)
		}
	}
	if shards == nil && slices.Contains(names, adapter) {
		return []string{adapter}, nil
	}
	slices.Sort(shards)
	return shards, nil
}

func indexed(text []byte, names []string) ([]string, error) {
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if len(text) > MaxIndexBytes {
		return nil, fault.Inputf("%s is over the limit of %d bytes", Index, MaxIndexBytes)
	} else if err := json.Unmarshal(text, &index); err != nil {
		return nil, fault.Inputf("%s: %w", Index, err)
	} else if len(index.WeightMap) == 0 {
		return nil, fault.Inputf("%s has no weight_map", Index)
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	for _, shard := range shards {
		if strings.Contains(shard, "/") || !strings.HasSuffix(shard, suffix) {
			return nil, fault.Inputf("%s names %q, which is not a safetensors file beside it", Index, shard)
		} else if !slices.Contains(names, shard) {
			return nil, fault.Inputf("%s names the shard %q, which is missing", Index, shard)
		}
	}
	return shards, nil
}

// RefusePickles returns an error if any of the files is named as PyTorch's pickles are.
func RefusePickles(names ...string) error {
	i := slices.IndexFunc(names, isPickle)
	if i < 0 {
		return nil
	}
	return fault.Inputf("the weights are pickled (%q), and loading a pickle can run any code; "+
		"Gyre reads only safetensors, which save_pretrained and safetensors.torch.save_file write", names[i])
}
