package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/gyre/gyre/model"
)

// mostMoved is the target for a step of GPT-2 124M, in GB. It is a quarter of what float32 activations, whole logits
// and unfused attention would move.
const mostMoved = 136

// roofline counts what a step of GPT-2 124M in bf16 asks of a GPU, and needs none.
func (b *bench) roofline(ctx context.Context) error {
	n := gpt2
	net, err := model.Spec{Arch: n.model}.Build(gpt2Vocabulary)
	if err != nil {
		return err
	}
	config := model.Config{Inputs: n.side, Net: net, Loss: model.CrossEntropy(), GPU: true}
	e, err := config.Estimate(model.Optimizer{Kind: "adamw", Precision: "bf16"}, n.batch)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s on %d rows in bf16, ", n.name, n.batch)
	b.add(Row{
		Name: name + "moved in a step", Unit: "GB", Lower: true, Ours: Samples{float64(e.Roofline.Bytes) / 1e9},
		Target: Target{Value: mostMoved},
	})
	memory := Row{
		Name: name + "activations", Unit: "GB", Lower: true, Ours: Samples{float64(e.Scratch) / 1e9},
		Baseline: "PyTorch (autocast)", Target: Target{Ratio: 1},
	}
	if b.baselines != nil {
		out, err := b.baselines.python(ctx, openBLAS, "activations.py", n.model, fmt.Sprint(n.batch)).Output()
		var bytes float64
		if err := cmp.Or(err, json.Unmarshal(out, &bytes)); err != nil {
			return fmt.Errorf("PyTorch did not count its activations: %w", err)
		}
		memory.Theirs = Samples{bytes / 1e9}
	}
	b.add(memory)
	b.note("The rows of %s are counted, not measured. Its step has %d launches, and by the roofline model takes at "+
		"least %.0f ms on an H100.", n.name, e.Roofline.Launches, 1e3*e.Roofline.Seconds["H100"])
	return nil
}
