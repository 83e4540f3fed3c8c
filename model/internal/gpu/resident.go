package gpu

import (
	"strings"
	"unsafe"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ops"
)

// residents are the GPU's copies of what never changes.
type residents struct {
	constants map[string]cuda.Tensor // by their bytes
	base      map[baseKey]cuda.Tensor
}

// A baseKey says where the host has a frozen weight.
type baseKey struct {
	start *byte
	bytes int
}

func newResidents() residents {
	return residents{map[string]cuda.Tensor{}, map[baseKey]cuda.Tensor{}}
}

func freeAll[K comparable](tensors map[K]cuda.Tensor) {
	for _, t := range tensors {
		new(t.Bytes()).Free()
	}
	clear(tensors)
}

// constant returns the copy of some values.
func (b *Backend) constant(values []float32) (cuda.Tensor, error) {
	t := ops.Tensors(values)[0]
	key := unsafe.String(unsafe.SliceData(t.Bytes()), len(t.Bytes()))
	if known, ok := b.constants[key]; ok || len(values) == 0 {
		return known, nil
	}
	made, err := b.copyOf(t, forModel)
	if err == nil {
		b.constants[strings.Clone(key)] = made
	}
	return made, err
}

// frozen returns the copy of a weight that lies outside the model, in the weight's own type.
func (b *Backend) frozen(t ops.Tensor) (cuda.Tensor, error) {
	if b.device == nil {
		return b.unplaced(t.Type, t.Len), nil
	}
	key := baseKey{unsafe.SliceData(t.Bytes()), len(t.Bytes())}
	if known, ok := b.base[key]; ok {
		return known, nil
	}
	made, err := b.copyOf(t, "the frozen weights; quantize them (--quantize), or use a smaller model")
	if err == nil {
		b.base[key] = made
	}
	return made, err
}

func (b *Backend) unplaced(t ops.Type, n int) cuda.Tensor {
	return cuda.TensorIn(cuda.Unplaced[byte](b.main, t.Bytes(n)), t, n)
}

// allocate gives a tensor with a made-up address if it fails, or if there is no device.
func (b *Backend) allocate(t ops.Type, n int, what string) (cuda.Tensor, error) {
	if b.device == nil {
		return b.unplaced(t, n), nil
	}
	memory, err := cuda.Allocate[byte](t.Bytes(n), what)
	if err != nil {
		return b.unplaced(t, n), err
	}
	return cuda.TensorIn(memory, t, n), nil
}

func (b *Backend) copyOf(t ops.Tensor, what string) (cuda.Tensor, error) {
	made, err := b.allocate(t.Type, t.Len, what)
	if err == nil && b.device != nil {
		if err = b.uploadBytes(made.Bytes(), t.Bytes()); err != nil {
			new(made.Bytes()).Free()
		}
	}
	return made, err
}

// roundedWeights returns the weights in bf16.
func (b *Backend) roundedWeights() (cuda.Tensor, error) {
	if b.rounded.Len > 0 {
		return b.rounded, nil
	}
	rounded, err := b.allocate(ops.BF16, b.weights.Len, forModel)
	if err == nil {
		b.rounded = rounded
	}
	return rounded, err
}

func (b *Backend) round() {
	for lo := 0; lo < b.weights.Len; lo += mostValues {
		n := min(b.weights.Len-lo, mostValues)
		b.main.Convert(n, b.rounded.Slice(lo, lo+n), partOf(b.weights, lo, n))
	}
	b.isRounded = true
}
