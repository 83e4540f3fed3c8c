package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/predict"
)

const (
	generateTarget = 3 // times Transformers
	newTokens      = 96
	requestsAtOnce = 8
)

// generate compares greedy decoding with Transformers' and llama.cpp's.
func (b *bench) generate(ctx context.Context) error {
	m, err := download(ctx, smolLM)
	if err != nil {
		return err
	}
	p, err := predict.Open(ctx, m.url)
	if err != nil {
		return err
	}
	defer p.Close()
	var prompts []string // the model counts on from these, and so does not end its text
	for i := range requestsAtOnce {
		prompts = append(prompts, fmt.Sprintf("%[1]d0, %[1]d1, %[1]d2, %[1]d3,", i+1))
	}
	path, tokens := filepath.Join(b.scratch, "prompts.txt"), max(newTokens/b.Shrink, 4)
	if err := os.WriteFile(path, []byte(strings.Join(prompts, "\n")), 0o666); err != nil {
		return err
	}
	gguf := filepath.Join(b.scratch, "model.gguf")
	export := exec.CommandContext(ctx, b.Gyre, "export", m.url, "--format", "gguf", "--dtype", "bf16", "--out", gguf)
	export.Env = environ(b.scratch)
	if out, err := m.offline(export).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", export, err, out)
	}
	for _, batch := range []int{1, requestsAtOnce} {
		rate, alone := Row{Name: "generation by SmolLM2-135M", Unit: "tokens/s"}, batch == 1
		llama := Row{Name: rate.Name + ", beside llama.cpp", Unit: rate.Unit, Baseline: "llama.cpp"}
		if alone {
			rate.Target.Ratio = generateTarget
		} else {
			rate.Name += fmt.Sprintf(", %d requests at once", batch)
		}
		peer := transformersRun{args: []string{
			"generate", "--model", m.dir, "--data", path, "--batch", fmt.Sprint(batch), "--tokens", fmt.Sprint(tokens),
		}}
		if kernel.HasBF16() {
			peer.args = append(peer.args, "--bf16")
		}
		if peer, err = b.bestTransformers(ctx, rate.Name, peer, true, alone); err != nil {
			return err
		} else if _, err := generateAll(ctx, p, prompts[:batch], 4); err != nil { // to warm up
			return err
		}
		rate.Baseline = peer.String()
		for range b.Rounds {
			ours, err := generateAll(ctx, p, prompts[:batch], tokens)
			if err != nil {
				return err
			}
			theirs, err := follow(b.transformers(ctx, peer), func(event) {})
			if err != nil {
				return err
			} else if start := ours.Text[:min(len(ours.Text), 16)]; !strings.HasPrefix(theirs.Text, start) {
				return fmt.Errorf("the two sides did not do the same work: Gyre wrote %q, and Transformers %q",
					ours.Text, theirs.Text)
			}
			if rate.addRound(ours.Rate, theirs.Rate); alone {
				theirs, err := b.llamaBench(ctx, gguf, tokens)
				if err != nil {
					return err
				}
				llama.addRound(ours.Rate, theirs)
			}
		}
		if b.add(rate); alone {
			b.add(llama)
		}
	}
	return nil
}

// generateAll goes on from all the prompts at once. It returns the new tokens a second, and the first prompt's text.
func generateAll(ctx context.Context, p *predict.Predictor, prompts []string, tokens int) (event, error) {
	var requests errgroup.Group
	texts, began := make([]string, len(prompts)), time.Now()
	for i, prompt := range prompts {
		requests.Go(func() error {
			for piece, err := range p.Generate(ctx, prompt, predict.Sampling{Tokens: tokens, TopK: 1}) {
				if texts[i] += piece; err != nil {
					return err
				}
			}
			if len(texts[i]) < tokens { // in a count, each character is a token
				return fmt.Errorf("the text ended before %d tokens: %q", tokens, texts[i])
			}
			return nil
		})
	}
	err := requests.Wait()
	return event{Rate: float64(len(prompts)*tokens) / time.Since(began).Seconds(), Text: texts[0]}, err
}

// llamaBench returns llama.cpp's new tokens a second. Python starts it, so that it too is cut off from the network.
func (b *bench) llamaBench(ctx context.Context, gguf string, tokens int) (float64, error) {
	var result struct {
		Rate float64 `json:"avg_ts"`
	}
	threads := fmt.Sprint(runtime.GOMAXPROCS(0))
	command := b.baselines.command(ctx, forTransformers, "-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])",
		filepath.Join(b.baselines.prefixes[forTransformers], "bin", "llama-bench"), "--model", gguf, "--n-prompt", "0",
		"--n-gen", fmt.Sprint(tokens), "--threads", threads, "--repetitions", "1", "--output", "jsonl")
	command.Env = append(command.Env, "OMP_NUM_THREADS="+threads)
	err := output(command, &result)
	return result.Rate, err
}
