package bench

import (
	"cmp"
	"context"
	"os"

	"github.com/gyre/gyre/internal/compute/gpus"
)

const gpuTabularTarget, gpuGPTTarget = 3, 1 // times PyTorch: eager, and compiled

// gpu compares Gyre with PyTorch on the first GPU. To be timed, a GPU needs more rows than a CPU, and a larger GPT
// batch.
func (b *bench) gpu(ctx context.Context) error {
	found, err := gpus.Find()
	if err != nil {
		return unavailableError(err.Error())
	}
	card := found.List()[0]
	// PyTorch would otherwise take the first in CUDA's order, which may be another.
	if err := os.Setenv("CUDA_DEVICE_ORDER", cmp.Or(os.Getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID")); err != nil {
		return err
	}
	b.note("The GPU is %s, with driver %s.", card.GetName(), found.Driver)
	var eager, compiled torchConfig
	if b.baselines != nil && (b.baselines.own != "" || b.baselines.prefixes[onCUDA] != "") {
		eager, compiled = torchConfig{blas: onCUDA}, torchConfig{blas: onCUDA, compiled: true}
	} else if !b.NoBaselines {
		b.note("PyTorch was not run on it; `gyre bench install` on this machine installs its CUDA build.")
	}

	w := tabular
	w.rows *= 8
	w = b.shrunk(w)
	ours, theirs, err := w.write(b.scratch)
	if err != nil {
		return err
	}
	rate, _, err := b.compareWithTorch(ctx, "tabular on a GPU", append(w.flags(1), ours, "--label", "y", "--gpu"),
		eager, append(w.torchFlags(theirs, 1), "--gpu"))
	if rate.Target.Ratio = gpuTabularTarget; err != nil {
		return err
	}
	b.add(rate)

	n := gpt
	n.batch, n.rows = 64, 1<<14
	n = b.shrunkNetwork(n)
	if ours, theirs, err = n.write(b.scratch); err == nil {
		rate, _, err = b.compareWithTorch(ctx, "GPT on a GPU, bf16", append(n.flags(1), ours, "--gpu", "--precision",
			"bf16"), compiled, append(n.torchFlags(theirs, 1), "--gpu", "--bf16"))
	}
	if rate.Target.Ratio = gpuGPTTarget; err == nil {
		b.add(rate)
	}
	return err
}
