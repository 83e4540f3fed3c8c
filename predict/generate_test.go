package predict

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/testing/tinymodel"
	"github.com/gyre/gyre/internal/trainer"
)

func opened(t *testing.T, path string) *Predictor {
	t.Helper()
	p, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func complete(t *testing.T, p *Predictor, prompt Prompt, s Sampling) Completion {
	t.Helper()
	c, err := p.Complete(t.Context(), prompt, s)
	if err != nil {
		t.Error(err)
	}
	return c
}

// endless is greedy, and so never draws the tiny model's stop token.
var endless = Sampling{Tokens: math.MaxInt32, TopK: 1}

func TestGreedyTokensAreThoseOfWholePasses(t *testing.T) {
	p := opened(t, tinymodel.Llama(t, 32))
	prompt := Prompt{Messages: []data.Message{{Role: "user", Content: "hi"}}}
	got := complete(t, p, prompt, Sampling{Tokens: 20, TopK: 1}) // which outgrows the context
	sequence := []float32{
		257,
		'u',
		's',
		'e',
		'r',
		':',
		'h',
		'i',
		256,
		257,
		'a',
		's',
		's',
		'i',
		's',
		't',
		'a',
		'n',
		't',
		':',
	}
	if got.PromptTokens != len(sequence) || len(got.Tokens) != 20 || got.Finish != FinishLength {
		t.Fatalf("got %+v", got)
	}
	for i, id := range got.Tokens {
		logits, err := p.model.(trainer.LanguageModel).Next(sequence[max(len(sequence)-32, 0):])
		if err != nil || logits[id] != slices.Max(logits) {
			t.Fatalf("token %d is not the likeliest: %v", i, err)
		}
		sequence = append(sequence, float32(id))
	}
	hot := complete(t, p, prompt, Sampling{Tokens: 10_000, Temperature: 100})
	if hot.Finish != FinishStop || hot.Tokens[len(hot.Tokens)-1] != tinymodel.End ||
		strings.Contains(hot.Text, "<end>") {
		t.Errorf("got %+v", hot)
	}
}

func TestBatchingChangesNoText(t *testing.T) {
	p := opened(t, tinymodel.Llama(t, 1024))
	run := func(i int) Completion {
		prompt := Prompt{Text: strings.Repeat("ab", 1+i*i/5)} // some take several chunks
		return complete(t, p, prompt, Sampling{Tokens: 5 + i, TopP: 0.9, RepetitionPenalty: 1.1, Seed: uint64(i)})
	}
	together := make([]Completion, MaxBatch+8)
	var all sync.WaitGroup
	for i := range together {
		all.Go(func() { together[i] = run(i) })
	}
	all.Wait()
	for i, got := range together {
		if alone := run(i); !reflect.DeepEqual(got, alone) {
			t.Errorf("request %d gave %+v, and alone %+v", i, got, alone)
		}
	}
}

func TestReadersThatStallOrLeaveHoldNobodyUp(t *testing.T) {
	p := opened(t, tinymodel.Llama(t, 1<<16))
	stalled, stop := iter.Pull2(p.Stream(t.Context(), Prompt{Text: "a"}, endless))
	defer stop()
	if _, err, _ := stalled(); err != nil {
		t.Fatal(err)
	}
	for range 2 * MaxBatch {
		for range p.Stream(t.Context(), Prompt{Text: "b"}, endless) {
			break
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	var last error
	for _, last = range p.Stream(ctx, Prompt{Text: "c"}, endless) {
		cancel()
	}
	if cancel(); !errors.Is(last, context.Canceled) {
		t.Errorf("got %v", last)
	}
	p.Close()
	for last = nil; last == nil; {
		_, last, _ = stalled()
	}
	if _, err := p.Complete(t.Context(), Prompt{Text: "a"}, endless); !errors.Is(last, errClosed) || err == nil {
		t.Errorf("after Close, got %v and %v", last, err)
	}
}

func TestWaitingIsBounded(t *testing.T) {
	b := &batcher{working: true}
	for range maxWaiting {
		if err := b.add(&generation{ctx: t.Context()}); err != nil {
			t.Fatal(err)
		}
	}
	if err := b.add(&generation{ctx: t.Context()}); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v", err)
	}
	if b.admit(); len(b.running) != MaxBatch {
		t.Errorf("%d run", len(b.running))
	}
}

func FuzzTextFilter(f *testing.F) {
	f.Add("a→b END c", " END", uint8(1))
	f.Add("aab aaab", "aaab", uint8(2))
	f.Add("\xe2\x86a\xff\xf0\x9f", "→", uint8(0))
	f.Fuzz(func(t *testing.T, raw, stop string, size uint8) {
		if stop == "" || !utf8.ValidString(stop) {
			t.Skip()
		}
		whole, _ := new(textFilter).add(raw, true)
		if !utf8.ValidString(whole) || utf8.ValidString(raw) && whole != raw {
			t.Fatalf("got %q", whole)
		}
		want, _, found := strings.Cut(whole, stop)
		filter, got, stopped := textFilter{stops: []string{stop}}, "", false
		for raw != "" && !stopped {
			n, piece := min(int(size)+1, len(raw)), ""
			piece, stopped = filter.add(raw[:n], n == len(raw))
			if got, raw = got+piece, raw[n:]; !utf8.ValidString(piece) {
				t.Fatalf("a piece is %q", piece)
			}
		}
		if got != want || stopped != found {
			t.Errorf("got %q, not %q", got, want)
		}
	})
}

func TestTopKAndTopPKeepWhatASortDoes(t *testing.T) {
	draws, room := rand.New(rand.NewPCG(1, 2)), new(scratch)
	logits, order := make([]float32, 60), make([]int, 60)
	for i := range logits {
		logits[i], order[i] = float32(draws.IntN(30))/16, i // with ties
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	for _, s := range []Sampling{{TopK: 7}, {TopP: 0.4}, {TopK: 20, TopP: 0.5, Temperature: 0.5}, {Temperature: 9}} {
		s, _ = s.resolve("")
		want, total := map[int]float64{}, 0.0
		weight := func(id int) float64 { return math.Exp(float64(logits[id]) / s.Temperature) }
		for _, id := range order[:min(s.TopK, len(order))] {
			total += weight(id)
		}
		kept := 0.0
		for _, id := range order[:min(s.TopK, len(order))] {
			if kept < s.TopP*total {
				want[id], kept = weight(id), kept+weight(id)
			}
		}
		const n = 5000
		got, sampler := map[int]float64{}, newSampler(s, nil)
		for range n {
			id, _ := sampler.draw(logits, room)
			got[id] += 1.0 / n
		}
		for id := range logits {
			if math.Abs(got[id]-want[id]/kept) > 0.02 || (got[id] == 0) != (want[id] == 0) {
				t.Errorf("%+v draws token %d with the frequency %v, not %v", s, id, got[id], want[id]/kept)
			}
		}
	}
}

func TestPenalties(t *testing.T) {
	for want, s := range map[string]Sampling{
		"aaaaa": {}, "bcaaa": {RepetitionPenalty: 2}, "abcaa": {PresencePenalty: 2}, "aabab": {FrequencyPenalty: 0.3},
	} {
		s.TopK = 1
		s, _ = s.resolve("")
		sampler, got := newSampler(s, []int{0}), ""
		for range want {
			id, _ := sampler.draw([]float32{3, 2.5, 2}, nil)
			got += string(rune('a' + id))
		}
		if got != want {
			t.Errorf("%+v gave %s, not %s", s, got, want)
		}
	}
}

func TestGenerationConfig(t *testing.T) {
	const config = `{"do_sample":true,"temperature":0.7,"top_k":20,"top_p":0.8,"repetition_penalty":1.1,"num_beams":1,
		"stop_strings":"x","suppress_tokens":[]}`
	want := Sampling{Tokens: 200, Temperature: 2, TopK: 20, TopP: 0.8, RepetitionPenalty: 1.1, Stop: []string{"x"}}
	if got, err := (Sampling{Temperature: 2}).resolve(config); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v: %v", got, err)
	}
	if got, _ := (Sampling{}).resolve(`{"eos_token_id":2}`); got.TopK != 1 {
		t.Errorf("got %+v", got)
	}
	for _, name := range []string{"num_beams", "no_repeat_ngram_size", "min_p"} {
		config := `{"do_sample":true,"` + name + `":3}`
		_, err := Sampling{}.resolve(config)
		if !errors.Is(err, ErrBadInput) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gave %v", name, err)
		} else if _, err := (Sampling{IgnoreConfig: true}).resolve(config); err != nil {
			t.Error(err)
		}
	}
}

func TestEvaluateScoresOnlyAnswers(t *testing.T) {
	p := opened(t, tinymodel.Llama(t, 64))
	ids, _ := p.Encode(Prompt{Messages: []data.Message{{Role: "user", Content: "hi"}}})
	var sequence []float32
	want := 0.0
	for i, id := range append(ids, 'y', 'o', tinymodel.End) {
		if i >= len(ids) {
			logits, _ := p.model.(trainer.LanguageModel).Next(sequence)
			probabilities := make([]float64, len(logits))
			softmax(logits, nil, probabilities)
			want -= math.Log(probabilities[id]) / 3
		}
		sequence = append(sequence, float32(id))
	}
	e, err := p.Evaluate(t.Context(), data.Bytes([]byte(`[{"prompt":"hi","completion":"yo"}]`)), EvaluateOptions{})
	if err != nil || e.Rows != 1 || math.Abs(e.Metrics["loss"]-want) > 1e-4 {
		t.Errorf("got %+v, not the loss %v: %v", e, want, err)
	}
}

func TestPublishedClassifierTakesTheDataAsItIs(t *testing.T) {
	p := opened(t, tinymodel.Bert(t, "POSITIVE", "NEGATIVE"))
	view, err := p.With(Options{TextColumn: "q", PairColumn: "a", Label: "mood"})
	if err != nil {
		t.Fatal(err)
	}
	pairs, err := p.PredictJSON([]byte(`{"text":"so good","text_pair":"so bad"}`), []byte(`"so good"`))
	if err != nil || slices.Equal(pairs[0].Probabilities, pairs[1].Probabilities) {
		t.Fatalf("got %+v: %v", pairs, err)
	}
	for _, label := range []string{"NEGATIVE", "negative", "1"} {
		e, err := view.Evaluate(
			t.Context(),
			data.Bytes([]byte("mood,a,q\n"+label+",so bad,so good\n")),
			EvaluateOptions{},
		)
		if err != nil || math.Abs(e.Metrics["log_loss"]+math.Log(pairs[0].Probabilities[1])) > 1e-5 {
			t.Errorf("%s gave %+v: %v", label, e, err)
		}
	}
}
