package model_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model"
)

const (
	smallQwen = "qwen3:layers=2,width=32,heads=4,kv_heads=2,hidden=64,tied"
	smallBERT = "bert:layers=2,width=16,heads=2,vocab=11,types=2,context=400"
)

func transformer(t testing.TB, spec model.Spec, inputs, sequences int) model.Config {
	t.Helper()
	net, err := spec.Build(trialClasses)
	if err != nil {
		t.Fatal(err)
	}
	return model.Config{Inputs: inputs, Sequences: sequences, Net: net, Loss: model.CrossEntropy(), Seed: 1}
}

// enlarged returns a model whose weights are large enough for attention to matter.
func enlarged(t testing.TB, c model.Config) *model.Model {
	m := newModel(t, c)
	for i, p := range m.Params() {
		if len(p.Shape) > 1 {
			model.Normal(0.3)(p.Data, rand.New(rand.NewPCG(uint64(i), 2)))
		}
	}
	return m
}

// examples returns rows of random tokens with the given lengths.
func examples(m *model.Model, width int, lengths ...int) model.Batch {
	r := rand.New(rand.NewPCG(3, 4))
	b := model.Batch{X: slices.Repeat([]float32{-1}, width*len(lengths))}
	b.Rows = len(b.X) / m.Inputs()[0].Shape[0]
	b.Y = slices.Repeat([]float32{model.Ignore}, b.Rows*m.Targets())
	for row, length := range lengths {
		for i := range length {
			if b.X[row*width+i] = float32(r.IntN(trialClasses)); m.Targets() > 1 && r.IntN(3) > 0 {
				b.Y[row*width+i] = float32(r.IntN(trialClasses))
			}
		}
	}
	for row := 0; row < b.Rows && m.Targets() == 1; row++ {
		b.Y[row] = float32(row % trialClasses)
	}
	return b
}

// baseOf returns the weights of a model as a base of the given type, and that model with its weights rounded to match.
func baseOf(t testing.TB, c model.Config, kind string) (map[string]model.BaseTensor, *model.Model) {
	m, base := enlarged(t, c), map[string]model.BaseTensor{}
	for _, p := range m.Params() {
		tensor := model.BaseTensor{Shape: p.Shape, Type: kind}
		var values any = p.Data
		if format, ok := map[string]kernel.Format{"bf16": kernel.BF16, "q8": kernel.Q8, "q4": kernel.Q4}[kind]; !ok ||
			len(p.Data)%kernel.QuantBlock != 0 {
			tensor.Type = "float32"
		} else {
			words := make([]uint16, format.Words(len(p.Data)))
			format.Compress(words, p.Data)
			format.Expand(p.Data, words, 0)
			values = words
		}
		bytes, err := binary.Append([]byte{0}, binary.LittleEndian, values)
		if err != nil {
			t.Fatal(err)
		}
		tensor.Bytes = bytes[1:] // a file's tensors need not be aligned
		base[p.Name] = tensor
	}
	return base, m
}

func TestTransformerGradients(t *testing.T) {
	for _, arch := range []string{smallQwen, "mistral:layers=1,width=8,heads=2,kv_heads=1,window=5", smallBERT} {
		c := transformer(t, model.Spec{Arch: arch, Dropout: 0.2}, 300, 1)
		m := enlarged(t, c)
		checkSlopes(t, m, examples(m, c.Inputs, 7, 1, 40))
		if !testing.Short() && arch != smallQwen { // more than one block of keys
			checkSlopes(t, m, examples(m, c.Inputs, 290))
		}
	}
	c := transformer(t, model.Spec{Arch: smallBERT + ",embed=mean,normalize"}, 12, 2)
	c.Loss = model.InBatchCosine(2)
	m := enlarged(t, c)
	checkSlopes(t, m, examples(m, 6, 3, 6, 1, 2, 5, 4))
}

// Each example is also run alone, through the network's graph for rows of one length.
func TestPackedExamplesDoNotSeeEachOther(t *testing.T) {
	const width = 390
	lengths := []int{5, 390, 33, 1, 380, 370, 64}
	for _, arch := range []string{smallQwen, "gpt:layers=2,width=16,heads=2,context=400", smallBERT} {
		m := enlarged(t, transformer(t, model.Spec{Arch: arch}, width, 1))
		b := examples(m, width, lengths...)
		got, packed := predict(t, m, b.X, b.Rows), evaluate(t, m, b)
		var sums model.Sums
		want := make([]float32, len(flatten(m.Params())))
		for row, n := range lengths {
			alone := enlarged(t, transformer(t, model.Spec{Arch: arch}, n, 0))
			one := model.Batch{X: b.X[row*width:][:n], Y: b.Y[row*m.Targets():][:alone.Targets()], Rows: 1}
			wantNear(t, arch, got[row*m.Outputs():][:alone.Outputs()], predict(t, alone, one.X, 1), 1e-4)
			s := evaluate(t, alone, one)
			sums.Loss, sums.Weight = sums.Loss+s.Loss, sums.Weight+s.Weight
			for i, v := range gradient(t, alone, one) {
				want[i] += v * float32(s.Weight/packed.Weight)
			}
		}
		if packed.Weight != sums.Weight || !near(packed.Loss, sums.Loss, 1e-5) {
			t.Errorf("%s: packed examples give %+v, and one at a time %+v", arch, packed, sums)
		}
		wantNear(t, arch+"'s gradient", gradient(t, m, b), want, 1e-4)
	}
	_, err := model.New(model.Config{
		Inputs: 8, Sequences: 1, Net: model.Sequential(model.Embedding(5, 4), model.LSTM(4), model.Linear(5)),
	})
	wantError(t, err, "cannot take packed examples")
}

// With so many tokens and classes the loss is fused with the last product, which then skips the ignored targets.
func TestFusedLossSkipsIgnoredTargets(t *testing.T) {
	c := model.Config{Inputs: 200, Sequences: 1, Loss: model.CrossEntropy()}
	c.Net, _ = model.Spec{Arch: "llama:layers=1,width=16"}.Build(512)
	m := enlarged(t, c)
	b := examples(m, 200, 200, 190, 180)
	small := newTrainer(t, m, model.Optimizer{Kind: "sgd", Momentum: 0.5, LearningRate: 1e-30, MicroBatches: 3}, nil)
	step(t, small, 0, b)
	wantNear(t, "the gradient", gradient(t, m, b), flatten(small.State()), 1e-5)
	model.Fill(model.Ignore)(b.Y, nil)
	if s := evaluate(t, m, b); s.Loss != 0 || s.Targets != 0 {
		t.Errorf("with no target, got %+v", s)
	}
}

func TestLoRAOnABase(t *testing.T) {
	for _, kind := range []string{"float32", "bf16", "q8", "q4"} {
		for _, arch := range []string{smallQwen, "gpt:layers=1,width=32,heads=2"} {
			c := transformer(t, model.Spec{Arch: arch}, 20, 1)
			base, whole := baseOf(t, c, kind)
			c.Base, c.LoRA = base, model.LoRA{Rank: 3, Alpha: 5, Dropout: 0.1}
			m := newModel(t, c)
			b := examples(m, 20, 20, 3, 9)
			wantSameBits(t, "a new adapter on "+kind, predict(t, m, b.X, b.Rows), predict(t, whole, b.X, b.Rows))
			for _, p := range m.Params() {
				if !strings.Contains(p.Name, ".lora_") {
					t.Fatalf("%s is a parameter", p.Name)
				}
			}
			if kind == "q4" {
				checkSlopes(t, enlarged(t, c), b)
			}
		}
	}
	c := transformer(t, model.Spec{Arch: smallQwen}, 20, 1)
	c.Base, _ = baseOf(t, c, "bf16")
	c.LoRA = model.LoRA{Rank: 2, Targets: []string{"q_proj", "layers.1.mlp.up_proj"}}
	if n := len(newModel(t, c).Params()); n != 6 {
		t.Errorf("three adapters have %d parameters", n)
	}
	c.LoRA.Targets = []string{"q_prj"}
	_, err := model.New(c)
	wantError(t, err, `did you mean "q_proj"`)
}

func TestKVCacheGivesTheLogitsOfAWholePass(t *testing.T) { checkKVCache(t, false) }

func checkKVCache(t *testing.T, gpu bool) {
	const length = 300
	for _, arch := range []string{
		smallQwen, "mistral:layers=2,width=32,heads=2,window=7,rope=linear,rope_factor=2",
		"gpt:layers=2,width=16,heads=2,context=300",
	} {
		c := transformer(t, model.Spec{Arch: arch}, length, 0)
		m := enlarged(t, c)
		x := examples(m, length, length).X
		want := predict(t, m, x, 1)
		if gpu {
			m = onGPU(t, c, m)
		}
		var tokens []int
		for _, id := range x {
			tokens = append(tokens, int(id))
		}
		check := func(got []float32, s *model.Sequence) {
			wantNear(t, fmt.Sprint(arch, " after ", s.Len()), got, want[(s.Len()-1)*trialClasses:][:trialClasses], 2e-4)
		}
		start := func(n int) *model.Sequence {
			s := new(model.Sequence)
			for _, part := range [][]int{tokens[:n/9], tokens[n/9 : n]} {
				logits, err := m.Extend(s, part)
				if err != nil {
					t.Fatal(err)
				}
				check(logits, s)
			}
			return s
		}
		advance := func(sequences ...*model.Sequence) []float32 {
			var next []int
			for _, s := range sequences {
				next = append(next, tokens[s.Len()%length])
			}
			logits, err := m.Advance(sequences, next)
			if err != nil {
				t.Fatal(err)
			}
			return slices.Clone(logits)
		}
		together, alone := []*model.Sequence{start(9), start(295), start(40)}, start(40)
		for range 5 {
			logits := advance(together...)
			for i, s := range together {
				check(logits[i*trialClasses:][:trialClasses], s)
			}
			wantSameBits(t, "a sequence alone", advance(alone), logits[2*trialClasses:])
		}
		end, err := m.Next(append(slices.Clone(x[1:]), x[0]))
		if err != nil {
			t.Fatal(err)
		}
		wantSameBits(t, "past the context", advance(together...)[trialClasses:2*trialClasses], end)
	}
}

// smolLM returns the configuration of a model of 135M parameters, whose weights are a base of the given type.
func smolLM(b *testing.B, kind string) model.Config {
	const arch = "llama:layers=30,width=576,heads=9,kv_heads=3,hidden=1536,context=8192,tied"
	c := model.Config{Inputs: 1024, Sequences: 1, Loss: model.CrossEntropy(), Base: map[string]model.BaseTensor{}}
	c.Net, _ = model.Spec{Arch: arch}.Build(49152)
	params, err := c.Parameters()
	if err != nil {
		b.Fatal(err)
	}
	format := map[string]kernel.Format{"bf16": kernel.BF16, "q4": kernel.Q4}[kind]
	values, words := make([]float32, 64), make([]uint16, format.Words(64))
	model.Normal(0.02)(values, rand.New(rand.NewPCG(1, 2)))
	format.Compress(words, values)
	block, _ := binary.Append(nil, binary.LittleEndian, words)
	for _, p := range params {
		c.Base[p.Name] = model.BaseTensor{
			Shape: p.Shape,
			Type:  kind,
			Bytes: slices.Repeat(block, dims.Product(p.Shape)/64),
		}
	}
	return c
}

// BenchmarkFineTuning times an AdamW step on packed examples, on one thread.
func BenchmarkFineTuning(b *testing.B) {
	for _, name := range []string{"lora/float32", "lora/bf16", "distilbert/float32", "distilbert/bf16"} {
		b.Run(name, func(b *testing.B) {
			c := transformer(b, model.Spec{Arch: "distilbert:layers=6,width=768,vocab=30522", Dropout: 0.1}, 256, 1)
			lengths := slices.Repeat([]int{20, 45, 60, 115}, 4)
			kind, precision, _ := strings.Cut(name, "/")
			if kind == "lora" {
				c, lengths = smolLM(b, "bf16"), []int{100, 150, 200, 250, 300}
				c.LoRA.Rank = 16
			}
			m := newModel(b, c)
			trainer := newTrainer(b, m, model.Optimizer{Kind: "adamw", LearningRate: 1e-5, Precision: precision}, nil)
			data, tokens := examples(m, c.Inputs, lengths...), 0
			for _, n := range lengths {
				tokens += n
			}
			step(b, trainer, 0, data)
			for n := int64(1); b.Loop(); n++ {
				step(b, trainer, n, data)
			}
			b.ReportMetric(float64(tokens*b.N)/b.Elapsed().Seconds(), "tokens/s")
		})
	}
}

// BenchmarkCompile times the checks of a deep model, and its first plan.
func BenchmarkCompile(b *testing.B) {
	c := smolLM(b, "bf16")
	c.LoRA.Rank = 16
	for b.Loop() {
		if _, err := c.Estimate(model.Optimizer{Precision: "bf16"}, 1); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkGeneration times a token for each of some sequences, on all cores.
func BenchmarkGeneration(b *testing.B) {
	for _, c := range []struct {
		kind      string
		sequences int
	}{{"bf16", 1}, {"bf16", 8}, {"q4", 1}} {
		b.Run(fmt.Sprint(c.kind, "/", c.sequences), func(b *testing.B) {
			config := smolLM(b, c.kind)
			config.Threads, config.Loss = runtime.GOMAXPROCS(0), nil
			m, sequences := newModel(b, config), make([]*model.Sequence, c.sequences)
			for i := range sequences {
				sequences[i] = new(model.Sequence)
				if _, err := m.Extend(sequences[i], make([]int, 50)); err != nil {
					b.Fatal(err)
				}
			}
			for b.Loop() {
				if _, err := m.Advance(sequences, make([]int, len(sequences))); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(c.sequences*b.N)/b.Elapsed().Seconds(), "tokens/s")
		})
	}
}
