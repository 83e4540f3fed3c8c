package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/testing/testenv"
)

func TestWeightsInSeveralFilesAreRead(t *testing.T) {
	dir := t.TempDir()
	for i, name := range []string{"a", "b"} {
		parts, err := encodeTensors([]Tensor{{Name: name, Shape: []int{1}, Data: []float32{float32(i + 1)}}})
		must(t, err)
		path := filepath.Join(dir, fmt.Sprintf("model-%05d-of-00002.safetensors", i+1))
		must(t, os.WriteFile(path, slices.Concat(parts...), 0o666))
	}
	stored, err := InspectWeights(t.Context(), dir)
	must(t, err)
	values := make([]float32, len(stored.Weights))
	for i := range stored.Weights {
		stored.Weights[i].Data = values[i : i+1]
	}
	must(t, stored.Fill(stored.Weights, nil, 0))
	if !slices.Equal(values, []float32{1, 2}) {
		t.Errorf("got %v", values)
	}
}

func safetensors(t *testing.T, names ...string) string {
	var tensors []Tensor
	for _, name := range names {
		tensors = append(tensors, Tensor{Name: name, Shape: []int{1}, Data: []float32{1}})
	}
	parts, err := encodeTensors(tensors)
	must(t, err)
	return string(slices.Concat(parts...))
}

func TestWhichFilesOfAFolderAreRead(t *testing.T) {
	const index, shards = "model.safetensors.index.json", `{"weight_map": {"a": "x.safetensors", "b": "y.safetensors"}}`
	a, b, c := safetensors(t, "a"), safetensors(t, "b"), safetensors(t, "c")
	for want, files := range map[string]map[string]string{
		"[a b]": {index: shards, "x.safetensors": a, "y.safetensors": b, "model-00001-of-00001.safetensors": c},
		"[c]":   {index: shards, "model.safetensors": c, "pytorch_model.bin": ""},
		"[b]":   {"adapter_model.safetensors": b},

		`the shard "y.safetensors", which is missing`: {index: shards, "x.safetensors": a},
		`tensor "a" is also in`:                       {index: shards, "x.safetensors": a, "y.safetensors": a},
		`pickled ("pytorch_model.bin")`:               {"pytorch_model.bin": ""},
		"has neither model.safetensors":               {"training_args.bin": ""},
		"or it is truncated":                          {"model.safetensors": a[:len(a)-1]},
	} {
		dir, blobs := t.TempDir(), t.TempDir()
		for name, content := range files { // as in the hub's cache
			must(t, os.WriteFile(filepath.Join(blobs, name), []byte(content), 0o666))
			must(t, os.Symlink(filepath.Join(blobs, name), filepath.Join(dir, name)))
		}
		var names []string
		stored, err := InspectWeights(t.Context(), dir)
		if err == nil {
			for _, w := range stored.Weights {
				names = append(names, w.Name)
			}
		}
		if got := fmt.Sprint(names, err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// The script saves each type of PyTorch's beside the same values as float32.
func TestEveryTypeIsReadAsPyTorchReadsIt(t *testing.T) {
	if testing.Short() {
		t.Skip("it imports PyTorch")
	}
	path := filepath.Join(t.TempDir(), "types.safetensors")
	if out, err := testenv.Transformers(t, "testdata/elements.py", path).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	stored, err := InspectWeights(t.Context(), path)
	must(t, err)
	content, err := os.ReadFile(path)
	must(t, err)
	same := func(a, b float32) bool {
		return math.Float32bits(a) == math.Float32bits(b) || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
	}
	unseen := maps.Clone(dtypes)
	for _, l := range stored.Locations() {
		if strings.HasPrefix(l.Name, "want.") {
			continue
		}
		delete(unseen, l.Type)
		got, want, mapped := make([]float32, l.Shape[0]), make([]float32, l.Shape[0]), make([]float32, l.Shape[0])
		must(t, stored.Fill([]Tensor{
			{Name: l.Name, Shape: l.Shape, Data: got}, {Name: "want." + l.Name, Shape: l.Shape, Data: want},
		}, nil, 0))
		dtypes[l.Type].convert(mapped, content[l.Offset:][:l.Bytes])
		if !slices.EqualFunc(got, want, same) || !slices.EqualFunc(mapped, want, same) ||
			slices.Equal(want[:8], want[8:16]) {
			t.Errorf("%s is read wrongly", l.Type)
		}
	}
	if len(unseen) > 0 {
		t.Errorf("the script leaves out %v", slices.Collect(maps.Keys(unseen)))
	}
}

func TestUnwantedTensorsAreNotRead(t *testing.T) {
	const large = 1 << 36 // values, in a sparse file
	header, err := encodeHeader([]Tensor{{Name: "large", Shape: []int{large}}, {Name: "last", Shape: []int{1}}}, nil)
	must(t, err)
	file, err := os.Create(filepath.Join(t.TempDir(), "model.safetensors"))
	must(t, err)
	_, err = file.Write(header)
	must(t, err)
	_, err = file.WriteAt(floatBytes([]float32{7}), int64(len(header))+4*large)
	must(t, errors.Join(err, file.Close()))
	stored, err := InspectWeights(t.Context(), file.Name())
	must(t, err)
	last := Tensor{Name: "last", Shape: []int{1}, Data: []float32{0}}
	if must(t, stored.Fill([]Tensor{last}, nil, 0)); last.Data[0] != 7 {
		t.Errorf("got %v", last.Data)
	}
}

func TestShardsAreReadFromABucket(t *testing.T) {
	inBucket(t, func(t *testing.T, b *testBucket) {
		const large = 2 << 20 // values, which a second request skips
		parts, err := encodeTensors([]Tensor{
			{Name: "large", Shape: []int{large}, Data: make([]float32, large)},
			{Name: "last", Shape: []int{1}, Data: []float32{7}},
		})
		must(t, err)
		must(t, storage.Put(t.Context(), storage.Join(b.run, "x.safetensors"), parts...))
		index := []byte(`{"weight_map": {"last": "x.safetensors"}}`)
		must(t, storage.Put(t.Context(), storage.Join(b.run, "model.safetensors.index.json"), index))
		stored, err := InspectWeights(t.Context(), b.run)
		must(t, err)
		last := Tensor{Name: "last", Shape: []int{1}, Data: []float32{0}}
		if must(t, stored.Fill([]Tensor{last}, nil, 0)); last.Data[0] != 7 {
			t.Errorf("got %v", last.Data)
		}
	})
}
