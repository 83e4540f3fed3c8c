package model

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/pattern"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/model/internal/gorgoniaimport"
	"github.com/gyre/gyre/model/internal/ops"
)

// substituteStateful builds Gyre's dropout and BatchNorm beside gorgonia's, to be imported in their place.
func (b *Builder) substituteStateful() error {
	for _, n := range slices.Clone(b.graph.AllNodes()) {
		if err := ops.Recover(func() (err error) {
			if p, ok := gorgoniaimport.DropoutOf(n); ok {
				b.substitutes[n], err = Dropout(p).Apply(b, gorgoniaimport.Operands(n)[0])
			} else if call, ok := gorgoniaimport.BatchNormOf(n); ok {
				err = b.substituteBatchNorm(n, call)
			}
			return err
		}); err != nil {
			return &gorgoniaimport.NodeError{Node: n, Err: err}
		}
	}
	return nil
}

func (b *Builder) substituteBatchNorm(n *gorgonia.Node, call gorgoniaimport.BatchNorm) error {
	x := gorgoniaimport.Operands(n)[0]
	norm := batchNorm{
		shared: true, momentum: call.Momentum, epsilon: call.Epsilon, prefix: b.batchNormPrefix(call.Scale, x),
	}
	switch mean := norm.prefix + "running_mean"; {
	case x.Shape()[0]%b.rows != 0:
		return errors.New("the input of BatchNorm must have the batch's rows as its first axis")
	case !(call.Momentum >= 0 && call.Momentum <= 1 && call.Epsilon >= 0):
		return fmt.Errorf("BatchNorm has momentum %v and epsilon %v; give a momentum from 0 to 1, and an epsilon "+
			"such as 1e-5", call.Momentum, call.Epsilon)
	case b.training && !call.Training && !pattern.Match(b.config.Frozen, mean):
		return fmt.Errorf("BatchNorm's training mode is off in training; leave the mode to Gyre, and to keep the "+
			"running statistics, name %q in Config.Frozen", norm.prefix+"running_*")
	case call.Variance != nil:
		norm.mean, norm.variance = copyOf(call.Mean), copyOf(call.Variance)
	}
	c := x.Shape()[1]
	// perChannel returns a scale or a shift if it has one value for each channel, and otherwise nil.
	perChannel := func(given *gorgonia.Node, name string, init Init) *gorgonia.Node {
		if gorgoniaimport.IsDefault(given, x) {
			p := b.param(norm.prefix+name, init, c)
			repeated := ops.NewView(0, ops.Axis{N: x.Shape()[0]}, ops.Axis{N: c, Stride: 1},
				ops.Axis{N: dims.Product(x.Shape()[2:])})
			b.substitutes[given] = ops.Apply(ops.Gather(repeated), x.Shape(), p)
			return p
		} else if given == nil || ops.Size(given) != c || given.Shape()[1] != c {
			return nil
		}
		return ops.Reshape(given, []int{c})
	}
	scale, shift := perChannel(call.Scale, "weight", Fill(1)), perChannel(call.Shift, "bias", nil)
	if scale != nil && shift != nil {
		n = call.Result
	} else {
		scale = gorgonia.Must(b.Constant(slices.Repeat([]float32{1}, c), c))
		shift = gorgonia.Must(b.Constant(make([]float32, c), c))
	}
	toLast, back := []int{0}, []int{0, x.Dims() - 1}
	for axis := 2; axis < x.Dims(); axis++ {
		toLast, back = append(toLast, axis), append(back, axis-1)
	}
	y, err := norm.normalize(b, gorgonia.Must(gorgonia.Transpose(x, append(toLast, 1)...)), scale, shift)
	if err == nil {
		b.substitutes[n], err = gorgonia.Transpose(y, back...)
	}
	return err
}

// batchNormPrefix returns what the names of a gorgonia.BatchNorm's own parameters start with: the name of its scale if
// that is a parameter, and otherwise its number.
func (b *Builder) batchNormPrefix(scale, x *gorgonia.Node) string {
	free := func(prefix string) bool { return b.declared[prefix+"running_mean"].node == nil }
	if scale != nil && !gorgoniaimport.IsDefault(scale, x) {
		scale = gorgoniaimport.Unreshaped(scale)
		s, known := b.sources[scale]
		if prefix := scale.Name() + "_"; scale.IsVar() && (!known || s.Name == scale.Name()) && free(prefix) {
			return prefix
		}
	}
	for i := 0; ; i++ {
		if prefix := "batchnorm" + strconv.Itoa(i) + "."; free(prefix) {
			return prefix
		}
	}
}

func copyOf(values []float32) Init {
	return func(w []float32, _ *rand.Rand) { copy(w, values) }
}
