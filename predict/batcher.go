package predict

import (
	"errors"
	"slices"
	"sync"

	"github.com/gyre/gyre/model"
)

// MaxBatch is the most generations that a predictor runs together. Others wait.
const MaxBatch = 32

const (
	maxWaiting = 1024
	// maxCachedTokens is the size of the KV caches past which no further generation starts.
	maxCachedTokens = 1 << 15
	// prefillChunk is how much of the prompts is read between two steps. A prompt is always cut at its multiples, so
	// its results do not depend on the other prompts.
	prefillChunk = 256
)

var errClosed = errors.New("the predictor is closed")

// A batcher runs a predictor's generations with continuous batching, on one decoder that uses all cores. It has a
// goroutine only while it has work.
type batcher struct {
	newDecoder func() (*model.Model, error)
	worker     sync.WaitGroup

	mu              sync.Mutex
	waiting         []*generation
	working, closed bool

	// These are the goroutine's.
	decoder *model.Model
	running []*generation
	room    scratch
}

func (b *batcher) add(g *generation) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch b.waiting = slices.DeleteFunc(b.waiting, (*generation).over); {
	case b.closed:
		return errClosed
	case len(b.waiting) >= maxWaiting:
		return ErrBusy
	}
	if b.waiting = append(b.waiting, g); !b.working {
		b.working = true
		b.worker.Go(b.work)
	}
	return nil
}

func (b *batcher) work() {
	for b.admit() {
		var err error
		if b.decoder == nil {
			b.decoder, err = b.newDecoder()
		}
		if err != nil {
			failAll(b.running, err)
			continue
		}
		b.prefill()
		b.step()
	}
}

func failAll(generations []*generation, err error) {
	for _, g := range generations {
		g.fail(err)
	}
}

// admit drops the generations that are over, and starts those that there is room for. It reports whether any runs.
func (b *batcher) admit() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running = slices.DeleteFunc(b.running, (*generation).over); b.closed {
		failAll(slices.Concat(b.running, b.waiting), errClosed)
		b.running, b.waiting = nil, nil
	}
	cached := 0
	for _, g := range b.running {
		cached += g.sequence.Len() + len(g.unread)
	}
	for len(b.waiting) > 0 && len(b.running) < MaxBatch {
		g := b.waiting[0]
		if cached += len(g.unread); cached > maxCachedTokens && len(b.running) > 0 {
			break
		}
		b.running, b.waiting = append(b.running, g), slices.Delete(b.waiting, 0, 1)
	}
	b.working = len(b.running) > 0
	return b.working
}

// prefill reads about one chunk of the prompts. Those that had a turn go to the back, so a long one starves no other.
func (b *batcher) prefill() {
	budget := prefillChunk
	for i := 0; i < len(b.running) && budget > 0; i++ {
		g := b.running[i]
		if len(g.unread) == 0 || g.over() {
			continue
		}
		n := min(len(g.unread), prefillChunk)
		logits, err := b.decoder.Extend(&g.sequence, g.unread[:n])
		switch g.unread, budget = g.unread[n:], budget-n; {
		case err != nil:
			g.fail(err)
		case len(g.unread) == 0:
			g.draw(logits, &b.room)
		default: // it has used up the budget
			b.running = append(slices.Delete(b.running, i, i+1), g)
		}
	}
}

// step adds a token to each generation whose prompt has been read.
func (b *batcher) step() {
	var batch []*generation
	var sequences []*model.Sequence
	var tokens []int
	for _, g := range b.running {
		if len(g.unread) == 0 && !g.over() {
			batch, sequences, tokens = append(batch, g), append(sequences, &g.sequence), append(tokens, g.last[0])
		}
	}
	if batch == nil {
		return
	}
	logits, err := b.decoder.Advance(sequences, tokens)
	if err != nil {
		failAll(batch, err)
		return
	}
	width := len(logits) / len(batch)
	for i, g := range batch {
		g.draw(logits[i*width:][:width], &b.room)
	}
}

// close fails the generations that are left, and waits for the goroutine.
func (b *batcher) close() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	if b.worker.Wait(); b.decoder != nil {
		b.decoder.Close()
		b.decoder = nil
	}
}
