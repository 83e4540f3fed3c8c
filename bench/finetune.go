package bench

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/compute/kernel"
)

const (
	smolLM = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
	// LoRA must take this share of PEFT's memory, and finish its first step within so many seconds.
	loRAMemory, loRAFirstStep = 0.5, 3
)

// A fineTuning is a published model, and how much it is trained.
type fineTuning struct {
	name, url, unit string
	file            string
	write           func(path string, rows int) error
	batch, steps    int
	flags, ours     string  // for both sides, and for Gyre alone
	target          float64 // times Transformers
	// adapters is set for LoRA, whose rate is of tokens, and whose memory and first step have targets too.
	adapters bool
	// gpu compares only the rates, and only in bf16.
	gpu bool
}

var (
	loRA = fineTuning{
		name: "LoRA on SmolLM2-135M", url: smolLM, unit: "useful tokens/s", file: "chats.jsonl", write: writeChats,
		batch: 8, steps: 4, flags: "--lora 16 --lr 2e-4", target: 2, adapters: true,
	}
	distilBERT = fineTuning{
		name: "DistilBERT", url: "hf://distilbert/distilbert-base-uncased", unit: "texts/s", file: "reviews.csv",
		write: writeReviews, batch: 16, steps: 9, flags: "--lr 2e-5", ours: "--text-column text --label y", target: 1.5,
	}
	resNet50 = fineTuning{
		name: "ResNet-50", url: "hf://microsoft/resnet-50", unit: "images/s", file: "photos", write: writePhotos,
		batch: 16, steps: 5, flags: "--lr 5e-5", target: 1.5,
	}
)

// fineTune compares `gyre train` with Transformers, in float32 and in bf16.
func (b *bench) fineTune(ctx context.Context, f fineTuning) error {
	m, err := download(ctx, f.url)
	if err != nil {
		return err
	}
	f.batch, f.steps = max(f.batch/b.Shrink, 2), max(f.steps/b.Shrink, 2)
	f.flags += fmt.Sprint(" --batch ", f.batch)
	if err := cmp.Or(f.write(f.path(b, "trial"), 2*f.batch), f.write(f.path(b, "all"), f.steps*f.batch)); err != nil {
		return err
	}
	if f.gpu {
		f.flags += " --gpu"
	} else if err := b.compareFineTuning(ctx, f, m, "float32"); err != nil {
		return err
	} else if !kernel.HasBF16() {
		b.note("%s was not measured in bf16: the processor lacks AVX512-BF16.", f.name)
		return nil
	}
	return b.compareFineTuning(ctx, f, m, "bf16")
}

func (f fineTuning) path(b *bench, part string) string {
	return filepath.Join(b.scratch, part+"-"+f.file)
}

// trainPublished trains for an epoch as published.py does, with the cores divided among the workers.
func (b *bench) trainPublished(ctx context.Context, m published, workers int, args ...string) (runStats, error) {
	command, err := b.train(ctx, slices.Concat(args, []string{"--weights", m.url}, strings.Fields(fmt.Sprintf(
		"--epochs 1 --shuffle=false --optimizer adamw --weight-decay 0 --clip 1 --schedule constant --warmup 0 "+
			"--workers %d --threads %d", workers, runtime.GOMAXPROCS(0)/workers)))...)
	if err != nil {
		return runStats{}, err
	}
	return timeCommand(m.offline(command))
}

// bestWorkers tries one worker, and one for each core up to most.
func (b *bench) bestWorkers(ctx context.Context, m published, most int, args ...string) (best int, _ error) {
	fastest := 0.0
	for _, workers := range slices.Compact([]int{1, min(runtime.GOMAXPROCS(0), most)}) {
		done, err := b.trainPublished(ctx, m, workers, args...)
		if err != nil {
			return 0, err
		} else if done.Rate >= fastest {
			best, fastest = workers, done.Rate
		}
	}
	return best, nil
}

func (b *bench) compareFineTuning(ctx context.Context, f fineTuning, m published, precision string) error {
	name, path := f.name+" in "+precision, f.path(b, "all")
	args := strings.Fields(f.flags + " " + f.ours + " --precision " + precision)
	most := f.batch
	if f.gpu {
		most = 1
	}
	workers, err := b.bestWorkers(ctx, m, most, append(args, f.path(b, "trial"))...)
	if err != nil {
		return err
	}
	b.note("For %s, Gyre ran on %s.", name, counted(workers))
	peer := transformersRun{
		args: append(strings.Fields(f.flags), b.current, "--model", m.dir, "--data", path), frugal: f.adapters,
		gpu: f.gpu,
	}
	if precision == "bf16" { // whose products are oneDNN's, on any BLAS
		peer.args = append(peer.args, "--bf16")
	}
	if peer, err = b.bestTransformers(ctx, name, peer, precision != "bf16", true); err != nil {
		return err
	}
	eager := peer // the compiler's time and memory are not held against the baseline
	eager.compiled = false
	rate := Row{Name: name, Unit: f.unit, Baseline: peer.String(), Target: Target{Ratio: f.target}}
	memory := Row{
		Name: name + ", memory", Unit: "peak MiB", Lower: true, Baseline: eager.String(),
		Target: Target{Ratio: 1 / loRAMemory},
	}
	start := Row{
		Name: name + ", to its first step's end", Unit: "s", Lower: true, Baseline: eager.String(),
		Target: Target{Value: loRAFirstStep},
	}
	for range b.Rounds {
		ours, err := b.trainPublished(ctx, m, workers, append(args, path)...)
		if err != nil {
			return err
		}
		theirs, err := timeCommand(b.transformers(ctx, peer))
		if err := cmp.Or(err, b.checkLosses(ours.Loss, theirs.Loss, "Transformers")); err != nil {
			return err
		} else if !f.adapters {
			rate.addRound(ours.Rate, theirs.Rate)
			continue
		}
		rate.addRound(ours.Rate*theirs.TokensPerRow, theirs.Rate*theirs.TokensPerRow)
		if peer.compiled && !f.gpu {
			if theirs, err = timeCommand(b.transformers(ctx, eager)); err != nil {
				return err
			}
		}
		memory.addRound(ours.mebibytes, theirs.mebibytes)
		start.addRound(ours.firstStep, theirs.firstStep)
	}
	if b.add(rate); f.adapters && !f.gpu {
		b.add(memory)
		b.add(start)
	}
	return nil
}
