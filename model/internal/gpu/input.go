package gpu

import (
	"unsafe"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// programKey is all that decides which kernels a pass launches, and with which arguments.
type programKey struct {
	plan *ir.Plan
	inputLayout
	slot      int
	updater   *updater
	precision cuda.Precision
	// idle is for a rank that trains with no rows.
	training, idle, accumulate, summing, reducing bool
}

func keyOf(p *ir.Plan, f *ops.Frame, features, targets int, active *updater) programKey {
	const startsUnit = 256 // so that one program serves any likely number of sequences
	return programKey{
		p, inputLayout{features, targets, f.Positions, (len(f.Starts) + startsUnit - 1) &^ (startsUnit - 1)}, f.Slot,
		active, f.Precision, f.Training, f.Training && f.Rows == 0, f.Accumulate, f.Sum != nil, f.Reducer != nil,
	}
}

// An inputLayout has the numbers of things that go to the GPU for a pass, in one copy. They follow a cuda.Pass.
type inputLayout struct{ features, targets, tokens, starts int }

const tokenWords = int(unsafe.Sizeof(cuda.Token{}) / 4)

// offsets returns where each kind starts, in words and aligned as cuBLASLt likes best.
func (l inputLayout) offsets() (features, targets, tokens, starts int) {
	aligned := func(n int) int { return (n + 63) &^ 63 }
	features = aligned(int(unsafe.Sizeof(cuda.Pass{}) / 4))
	targets = features + aligned(l.features)
	tokens = targets + aligned(l.targets)
	return features, targets, tokens, tokens + l.tokens*tokenWords
}

// inputs returns the words of all.
func (l inputLayout) inputs() int {
	_, _, _, starts := l.offsets()
	return starts + l.starts
}

func viewAs[T any](words []float32, n int) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(words))), n)
}

// fill writes the input of a pass, and returns the start of that.
func (l inputLayout) fill(host []float32, f *ops.Frame, x, y []float32) *cuda.Pass {
	features, targets, tokensAt, startsAt := l.offsets()
	pass := &viewAs[cuda.Pass](host, 1)[0]
	*pass = cuda.Pass{
		Step: uint64(f.Step), Offset: int32(f.Offset), Rows: int32(f.Rows), Total: int32(f.Total),
		Sequences: int32(max(len(f.Starts)-1, 0)), PerRow: int32(f.PerRow), Weight: float32(f.Weight),
		LossScale: f.LossScale,
	}
	copy(host[features:], x)
	copy(host[targets:], y)
	tokens, starts := viewAs[cuda.Token](host[tokensAt:], l.tokens), viewAs[int32](host[startsAt:], l.starts)
	for i, first := range f.Starts {
		token, end := cuda.Token{
			Sequence: int32(i),
			First:    int32(first),
			End:      int32(first),
		}, l.tokens // for the padding
		if i+1 < len(f.Starts) {
			token.End, end = int32(f.Starts[i+1]), f.Starts[i+1]
		}
		if starts[i] = int32(first); i < len(f.Caches) {
			token.Past = int32(f.Caches[i].Len)
		}
		for at := first; at < end; at++ {
			tokens[at] = token
		}
	}
	return pass
}
