package passes

import (
	"slices"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// FuseLoss merges a product that gives many logits with their cross-entropy, and with the backward pass of both, into
// an [ops.LinearCrossEntropy]. That needs the loss to be the program's result, and the logits to have no other use. Run
// it before [Fuse], which would give the gradients' products epilogues.
func FuseLoss(p *ir.Program) {
	loss, u := p.Results[0], usesOf(p)
	crossEntropy, ok := loss.Op.(ops.CrossEntropy)
	if !ok {
		return
	}
	logits, targets, exponentials := loss.In[0], loss.In[1], loss.In[2]
	product, ok := logits.Op.(ops.MatMul)
	if !ok || !ops.CanChunk(product, crossEntropy) || !ops.WorthChunking(product) || len(u.readers[logits]) != 2 {
		return
	}
	var grads [3]*ir.Value
	if readers := u.readers[exponentials]; len(readers) > 1 {
		dLogits := readers[1]
		if grads, ok = gradientsOf(logits, u.readers[dLogits]); !ok || dLogits.In[0].Op != ops.Op(ops.LossGrad{}) {
			return
		}
		retire(dLogits.In[0])
		retire(dLogits)
	}
	fused := ops.LinearCrossEntropy{
		Product: product, Loss: crossEntropy, DX: grads[0] != nil, DWeight: grads[1] != nil, DBias: grads[2] != nil,
	}
	loss.In = slices.Concat(logits.In, []*ir.Value{targets})
	loss.More = []*ir.Value{{Place: ir.Place{Size: fused.Results(loss.Place.Size)[1].Size}}}
	for _, grad := range grads {
		if grad != nil {
			loss.More = append(loss.More, retire(grad))
		}
	}
	fused.Store = fused.DWeight && storeDirectly(u, grads[1])
	loss.Op = fused
	retire(logits)
	retire(exponentials)
	dropRetired(p)
}

// gradientsOf sorts the readers of a product's gradient by the input whose gradient they are. It fails on any other.
func gradientsOf(product *ir.Value, readers []*ir.Value) (grads [3]*ir.Value, ok bool) {
	x, weight := product.In[0], product.In[1]
	for _, v := range readers {
		input := 2
		switch {
		case isMatMul(v) && slices.Contains(v.In, weight):
			input = 0
		case isMatMul(v) && slices.Contains(v.In, x):
			input = 1
		case !ops.IsBiasGrad(v.Op) || len(product.In) < 3:
			return grads, false
		}
		if grads[input] != nil {
			return grads, false
		}
		grads[input] = v
	}
	return grads, true
}

// storeDirectly places a weight's gradient where it would be stored, and reports whether it could. If the weight is
// tied, the gradient of its other use is then added there.
func storeDirectly(u uses, grad *ir.Value) bool {
	store, sum := u.onlyReader(grad), (*ir.Value)(nil)
	if store.Op == ops.Op(ops.Add) {
		store, sum = u.onlyReader(store), store
	}
	if store.Op != ops.Op(ops.Store{}) || store.Place.Space != ir.Gradients {
		return false
	}
	if grad.Place = store.Place; sum == nil {
		retire(store)
		return true
	}
	store.Op, store.In = ops.AddToStored{}, slices.DeleteFunc(sum.In, func(in *ir.Value) bool { return in == grad })
	retire(sum)
	return true
}

// ChunkedLogits returns the logits of g if [FuseLoss] keeps many of them from being whole in memory, and otherwise nil.
func ChunkedLogits(g *ir.Graph) *ir.Node {
	if crossEntropy, ok := g.Result.Op.(ops.CrossEntropy); ok {
		if product, ok := g.Result.In[0].Op.(ops.MatMul); ok && ops.CanChunk(product, crossEntropy) {
			return g.Result.In[0]
		}
	}
	return nil
}
