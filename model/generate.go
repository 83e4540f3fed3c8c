package model

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// A Sequence is tokens that a language model has read, with their KV cache. The zero value is empty. It may go on in
// any model that has the same weights. After an error it is as it was.
type Sequence struct {
	tokens []float32
	cache  ops.Cache
}

// Len returns the number of its tokens.
func (s *Sequence) Len() int { return len(s.tokens) }

// generation is a model's state for it.
type generation struct {
	// tried is set once it is known whether the network can use a KV cache.
	tried, cached bool
	logits        []float32
	spare         ops.Cache // for a pass whose keys and values nobody keeps
}

// A pass takes at most prefillTokens of one sequence, or one token of each of stepSequences.
const prefillTokens, stepSequences = 256, 32

// Context returns the most tokens that the model sees. Of a longer sequence it sees the end.
func (m *Model) Context() int { return cmp.Or(m.config.Context, m.config.Inputs) }

// Extend adds tokens to a sequence, and returns the outputs at its last position. They are valid until the model's next
// call. The network must be causal, give [rows, length, outputs], and take any length.
//
// A network in which only attention mixes positions keeps a KV cache. Any other computes the whole sequence
// again, as all do once that is longer than the context.
func (m *Model) Extend(s *Sequence, tokens []int) ([]float32, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkGenerating(); err != nil {
		return nil, err
	} else if len(tokens) == 0 {
		return nil, fault.Inputf("there is no token to add")
	}
	longer := s.tokens
	for _, token := range tokens {
		longer = append(longer, float32(token))
	}
	m.adopt(&s.cache)
	logits, err := m.prefill(longer, &s.cache)
	if err == nil {
		s.tokens = longer
	} else {
		s.cache.Len = 0
	}
	return logits, err
}

// Advance is [Model.Extend] by one token for each of several different sequences, in passes that they share. It returns
// the outputs of one after another. A sequence's do not depend on the others.
func (m *Model) Advance(sequences []*Sequence, tokens []int) ([]float32, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkGenerating(); err != nil {
		return nil, err
	} else if len(tokens) != len(sequences) {
		return nil, fault.Inputf("there are %d tokens for %d sequences", len(tokens), len(sequences))
	}
	m.logits = resized(m.logits, len(sequences)*m.width)
	var err error
	for lo := 0; lo < len(sequences) && err == nil; lo += stepSequences {
		err = m.advance(m.logits[lo*m.width:], sequences[lo:min(lo+stepSequences, len(sequences))], tokens[lo:])
	}
	for i, s := range sequences {
		if err == nil {
			s.tokens = append(s.tokens, float32(tokens[i]))
		} else {
			s.cache.Len = 0
		}
	}
	return m.logits, err
}

// adopt empties a cache whose keys and values are not where the model computes.
func (m *Model) adopt(c *ops.Cache) {
	if m.device == nil && c.Ticket != 0 || m.device != nil && !m.device.Holds(c) {
		c.Len, c.Ticket = 0, 0
	}
}

// advance takes at most stepSequences. Those whose caches have all their tokens share a pass.
func (m *Model) advance(out []float32, sequences []*Sequence, tokens []int) error {
	var together, apart []int
	var caches []*ops.Cache
	m.padX, m.starts = m.padX[:0], append(m.starts[:0], 0)
	for i, s := range sequences {
		if m.adopt(&s.cache); m.cached && s.cache.Len == s.Len() && s.Len() < m.Context() {
			together, caches = append(together, i), append(caches, &s.cache)
			m.padX, m.starts = append(m.padX, float32(tokens[i])), append(m.starts, len(m.starts))
		} else {
			apart = append(apart, i)
		}
	}
	if len(together) > 0 {
		length := max(1<<bits.Len(uint(len(together)-1)), minRows)
		if m.device != nil { // where the rounding of a product depends on its rows
			length = stepSequences
		}
		logits, err := m.decode(passes.Step, length, caches)
		if err != nil {
			return err
		}
		for row, i := range together {
			copy(out[i*m.width:][:m.width], logits[row*m.width:])
		}
	}
	for _, i := range apart {
		s := sequences[i]
		m.adopt(&s.cache)
		logits, err := m.prefill(append(s.tokens, float32(tokens[i])), &s.cache)
		if err != nil {
			return err
		}
		copy(out[i*m.width:], logits)
	}
	return nil
}

// Next is [Model.Extend] for a new sequence that fits the context. The caller may keep the result.
func (m *Model) Next(sequence []float32) ([]float32, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkGenerating(); err != nil {
		return nil, err
	} else if len(sequence) < 1 || len(sequence) > m.Context() {
		return nil, fault.Inputf("the sequence has %d values; it must have from 1 to %d", len(sequence), m.Context())
	}
	logits, err := m.prefill(sequence, m.emptyCache())
	return slices.Clone(logits), err
}

func (m *Model) checkGenerating() error {
	switch {
	case m.closed:
		return errClosed
	case len(m.config.NamedInputs) > 0:
		return fault.Inputf("a model with named inputs cannot take a sequence of another length")
	case m.layout.Split:
		return fault.Inputf("a model that is split cannot generate; open its checkpoint in one process")
	case m.config.Sequences > 0 && !m.perToken:
		return fault.Inputf("the network does not give [rows, length, outputs]")
	case !m.tried && m.config.stored == nil:
		_, err := m.plan(planKey{rows: minRows, tokens: minRows, decoding: passes.Step})
		m.tried, m.cached = true, err == nil
	}
	return nil
}

func (m *Model) emptyCache() *ops.Cache {
	m.spare.Len = 0
	return &m.spare
}

// prefill returns the outputs after a sequence, of which the cache may have the start.
func (m *Model) prefill(sequence []float32, cache *ops.Cache) (logits []float32, err error) {
	if past := len(sequence) - m.Context(); past > 0 {
		sequence, cache = sequence[past:], m.emptyCache()
	}
	if !m.cached {
		return m.recompute(sequence)
	}
	for part := range slices.Chunk(sequence[cache.Len:], prefillTokens) {
		m.padX, m.starts = append(m.padX[:0], part...), append(m.starts[:0], 0, len(part))
		unit := max(1<<bits.Len(uint(len(part)))/8, 16)
		if logits, err = m.decode(passes.Prefill, (len(part)+unit-1)/unit*unit, []*ops.Cache{cache}); err != nil {
			return nil, err
		}
	}
	return logits[:m.width], nil
}

// decode runs the tokens of m.padX, padded to a length, and adds them to the caches.
func (m *Model) decode(kind passes.Decoding, length int, caches []*ops.Cache) ([]float32, error) {
	// On the CPU the weights' memory sets the pace of a step, and not the arithmetic.
	if m.frame = m.inferenceFrame(); kind == passes.Step && m.device == nil {
		m.frame = ops.Frame{}
	}
	m.frame.Rows, m.frame.PerRow, m.frame.Starts, m.frame.Caches = len(caches), 1, m.starts, caches
	p, err := m.plan(planKey{rows: minRows, tokens: length, decoding: kind, bf16: m.device != nil && m.storesBF16()})
	if err != nil {
		return nil, err
	}
	m.frame.Positions, m.frame.Unread = length, p.Result.Size-len(caches)*m.width
	m.padX = append(m.padX, make([]float32, length-len(m.padX))...)
	logits, err := m.launch(p, m.padX, nil)
	for i, cache := range caches {
		cache.Len += m.starts[i+1] - m.starts[i]
	}
	m.frame.Caches = nil
	return logits, err
}

// recompute returns the outputs after a sequence from a pass over all of it.
func (m *Model) recompute(sequence []float32) ([]float32, error) {
	// Rounding the length up lets a few plans serve all. What follows a position has no effect on it.
	unit := max(m.config.Inputs/32, 16)
	length := min((len(sequence)+unit-1)/unit*unit, m.Context())
	m.frame = m.inferenceFrame()
	key := planKey{rows: 1, mode: predicting, inputs: length, bf16: m.storesBF16()}
	if m.config.stored != nil { // its graph takes only whole sequences
		length, key = m.config.Inputs, m.keyFor(predicting, m.config.fixedRows())
	}
	p, err := m.plan(key)
	if err != nil {
		return nil, fmt.Errorf("building the graph for a sequence of %d: %w", length, err)
	}
	m.padX = pad(m.padX, sequence, 1, key.rows*length)
	m.frame.Rows = 1
	out, err := m.launch(p, m.padX, nil)
	if err != nil {
		return nil, err
	} else if len(out) != key.rows*length*m.width {
		return nil, fault.Inputf("the network does not give [rows, length, outputs]")
	}
	return out[(len(sequence)-1)*m.width:][:m.width], nil
}
