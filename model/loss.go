package model

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/model/internal/op"
)

// Loss scores a network's outputs against targets. [LossFunc] makes one of any expression.
type Loss interface {
	// targets returns the number of targets in a row, for a network with that many outputs.
	targets(outputs int) (int, error)
	// apply returns the loss of each row, or their mean.
	apply(b *Builder, out, y *gorgonia.Node) (*gorgonia.Node, error)
	// check vets the targets of the rows from offset on.
	check(y []float32, outputs, offset int) error
}

// CrossEntropy is PyTorch's CrossEntropyLoss. The outputs are one logit for each class, and the
// target is the index of the class.
func CrossEntropy() Loss { return crossEntropy{} }

type crossEntropy struct{}

func (crossEntropy) targets(outputs int) (int, error) {
	if outputs < 2 {
		return 0, errors.New("cross-entropy needs an output for each of at least two classes, and the network " +
			"gives [rows, 1]; for one logit, use BinaryCrossEntropy")
	}
	return 1, nil
}

func (crossEntropy) apply(b *Builder, out, y *gorgonia.Node) (*gorgonia.Node, error) {
	p := op.Apply(op.Softmax{N: op.Size(out) / b.rows, Stride: 1}, out.Shape(), out)
	return op.Apply(op.CrossEntropy{}, tensor.Shape{b.rows}, out, y, p), nil
}

func (crossEntropy) check(y []float32, outputs, offset int) error {
	for r, v := range y {
		if class := int(v); class < 0 || class >= outputs || float32(class) != v {
			return fault.Inputf("row %d of the batch has class %v; the model's classes are 0 to %d", offset+r, v, outputs-1)
		}
	}
	return nil
}

// BinaryCrossEntropy is PyTorch's BCEWithLogitsLoss. The output is one logit, and the target is 0,
// 1 or a probability between them.
func BinaryCrossEntropy() Loss { return binaryCrossEntropy{} }

type binaryCrossEntropy struct{}

func (binaryCrossEntropy) targets(outputs int) (int, error) {
	if outputs != 1 {
		return 0, fmt.Errorf("binary cross-entropy needs [rows, 1], and the network gives [rows, %d]", outputs)
	}
	return 1, nil
}

func (binaryCrossEntropy) apply(b *Builder, out, y *gorgonia.Node) (*gorgonia.Node, error) {
	return op.Apply(op.BinaryCrossEntropy{}, tensor.Shape{b.rows}, out, y), nil
}

func (binaryCrossEntropy) check(y []float32, _, offset int) error {
	for r, v := range y {
		if v >= 0 && v <= 1 {
			continue
		}
		return fault.Inputf("row %d of the batch has target %v; binary cross-entropy needs one from 0 to 1", offset+r, v)
	}
	return nil
}

// anyTargets is part of a loss that accepts every target.
type anyTargets struct{}

func (anyTargets) check([]float32, int, int) error { return nil }

// SquaredError is PyTorch's MSELoss. There is a target for each output, and a row's loss is the
// mean of its squared differences.
func SquaredError() Loss { return squaredError{} }

type squaredError struct{ anyTargets }

func (squaredError) targets(outputs int) (int, error) { return outputs, nil }

func (squaredError) apply(b *Builder, out, y *gorgonia.Node) (*gorgonia.Node, error) {
	return op.Apply(op.SquaredError{}, tensor.Shape{b.rows}, out, y), nil
}

// LossFunc makes a Loss of a gorgonia expression. cost gets the network's output and the targets,
// of shape [rows, targets], and returns either one loss for each row or their mean, a scalar. A sum
// would make the result depend on how the batch is split. With no targets, y is nil. The rules of
// [Layer] apply to cost.
func LossFunc(targets int, cost func(b *Builder, out, y *gorgonia.Node) (*gorgonia.Node, error)) Loss {
	return lossFunc{n: targets, cost: cost}
}

type lossFunc struct {
	anyTargets
	n    int
	cost func(b *Builder, out, y *gorgonia.Node) (*gorgonia.Node, error)
}

func (l lossFunc) targets(int) (int, error) {
	if l.n < 0 || l.n > maxValues || l.cost == nil {
		return 0, fmt.Errorf("LossFunc needs a function and from 0 to %d targets", maxValues)
	}
	return l.n, nil
}

func (l lossFunc) apply(b *Builder, out, y *gorgonia.Node) (*gorgonia.Node, error) {
	cost, err := l.cost(b, out, y)
	if err != nil || cost == nil {
		return nil, err
	}
	if size := op.Size(cost); size != 1 && size != b.rows {
		return nil, fmt.Errorf("the result is %s; it must be one loss for each row, or their mean", b.describe(cost))
	}
	return cost, nil
}
