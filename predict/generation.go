package predict

import (
	"context"
	"slices"
	"sync"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model"
)

// A generation is one call of [Predictor.Stream]. The batcher writes its pieces, and the caller reads them.
type generation struct {
	ctx context.Context

	// These are the batcher's.
	schema       *data.Schema
	sequence     model.Sequence
	unread       []int // what is left of the prompt
	promptTokens int
	last         []int // the token before the next, if any counts
	left         int   // tokens that may still be drawn
	stops        []int
	sampler      *sampler
	text         textFilter
	ended        bool

	mu      sync.Mutex
	pieces  []Completion
	err     error
	changed chan struct{}
}

func (p *Predictor) newGeneration(ctx context.Context, prompt Prompt, s Sampling) (*generation, error) {
	ids, err := p.Encode(prompt)
	if err != nil {
		return nil, err
	} else if s, err = s.resolve(p.generationConfig); err != nil {
		return nil, err
	}
	g := &generation{
		ctx: ctx, schema: p.schema, unread: ids[max(len(ids)-p.Context(), 0):], promptTokens: len(ids), left: s.Tokens,
		stops: p.schema.StopTokens(), sampler: newSampler(s, ids), text: textFilter{stops: s.Stop},
		changed: make(chan struct{}, 1),
	}
	if prompt.Messages == nil { // an answer is a text of its own
		g.last = []int{ids[len(ids)-1]}
	}
	return g, nil
}

// draw adds a token. It may change the logits.
func (g *generation) draw(logits []float32, room *scratch) {
	id, ok := g.sampler.draw(logits, room)
	if !ok {
		g.fail(fault.Input(errOutput))
		return
	}
	piece, raw := Completion{Tokens: []int{id}, PromptTokens: g.promptTokens}, ""
	if g.left--; g.left == 0 {
		piece.Finish = FinishLength
	}
	if slices.Contains(g.stops, id) {
		piece.Finish = FinishStop
	} else { // how a token is spelled may depend on whether any comes before it
		raw = g.schema.Decode(append(g.last, id))[len(g.schema.Decode(g.last)):]
	}
	var stopped bool
	if piece.Text, stopped = g.text.add(raw, piece.Finish != ""); stopped {
		piece.Finish = FinishStop
	}
	if g.last, g.ended = append(g.last[:0], id), piece.Finish != ""; g.ended {
		g.sequence = model.Sequence{} // or a slow reader would keep the KV cache
	}
	g.publish(nil, piece)
}

func (g *generation) fail(err error) {
	g.ended = true
	g.publish(err)
}

// publish never waits for the reader.
func (g *generation) publish(err error, pieces ...Completion) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pieces, g.err = append(g.pieces, pieces...), err
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// over reports whether the batcher has no more to do for it.
func (g *generation) over() bool { return g.ended || g.ctx.Err() != nil }

// next waits for a piece.
func (g *generation) next() (Completion, error) {
	for g.ctx.Err() == nil {
		g.mu.Lock()
		pieces, err := g.pieces, g.err
		g.pieces = pieces[min(len(pieces), 1):]
		g.mu.Unlock()
		if len(pieces) > 0 {
			return pieces[0], nil
		} else if err != nil {
			return Completion{}, err
		}
		select {
		case <-g.changed:
		case <-g.ctx.Done():
		}
	}
	return Completion{}, g.ctx.Err()
}
