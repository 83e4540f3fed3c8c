package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/gyre/gyre/internal/compute/gpus"
)

// These are times eager PyTorch, torch.compile, and Transformers with PEFT.
const gpuTabularTarget, gpuGPTTarget, gpuLoRATarget = 3, 1, 1.5

const gpt2Vocabulary = 50257

var gpt2 = network{
	name: "GPT-2 124M", model: fmt.Sprint("gpt:12,768,12,1024,", gpt2Vocabulary), side: 1024, batch: 32, rows: 30 * 32,
}

func isForCPUs(benchmark string) bool { return !strings.HasPrefix(benchmark, "gpu") }

// useFirstGPU reports whether there is a PyTorch to race on it.
func (b *bench) useFirstGPU() (hasPeer bool, _ error) {
	found, err := gpus.Find()
	if err != nil {
		return false, unavailableError(err.Error())
	}
	b.note("For %s the GPU is %s, with driver %s.", b.current, found.List()[0].GetName(), found.Driver)
	if hasPeer = b.baselines != nil &&
		(b.baselines.own != "" || b.baselines.prefixes[onCUDA] != ""); !hasPeer &&
		!b.NoBaselines {
		b.note("PyTorch was not run on it; `gyre bench install` on this machine installs its CUDA build.")
	}
	// PyTorch would otherwise take the first in CUDA's order, which may be another.
	return hasPeer, os.Setenv("CUDA_DEVICE_ORDER", cmp.Or(os.Getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID"))
}

// loRAOnGPU compares `gyre train` with Transformers and PEFT, in bf16.
func (b *bench) loRAOnGPU(ctx context.Context) error {
	hasPeer, err := b.useFirstGPU()
	if err != nil {
		return err
	} else if !hasPeer {
		return unavailableError("PyTorch's CUDA build is needed, with Transformers and PEFT")
	}
	f := loRA
	f.name, f.batch, f.steps, f.target, f.gpu = f.name+" on a GPU", 64, 20, gpuLoRATarget, true
	return b.fineTune(ctx, f)
}

// gpu compares Gyre with PyTorch on the first GPU. To be timed, a GPU needs more rows than a CPU.
func (b *bench) gpu(ctx context.Context) error {
	hasPeer, err := b.useFirstGPU()
	if err != nil {
		return err
	}
	var eager, compiled torchConfig
	if hasPeer {
		eager, compiled = torchConfig{blas: onCUDA}, torchConfig{blas: onCUDA, compiled: true}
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

	n := gpt2
	if b.Shrink > 1 {
		n = b.shrunkNetwork(network{name: "a small GPT", model: "gpt:1,64,1,64", side: 64})
	}
	if ours, theirs, err = n.write(b.scratch); err == nil {
		rate, _, err = b.compareWithTorch(
			ctx,
			n.name+" on a GPU, bf16",
			append(n.flags(1), ours, "--gpu", "--precision",
				"bf16"),
			compiled,
			append(n.torchFlags(theirs, 1), "--gpu", "--bf16"),
		)
	}
	if rate.Target.Ratio = gpuGPTTarget; err == nil {
		b.add(rate)
	}
	return err
}
