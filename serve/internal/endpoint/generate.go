package endpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
)

// A generation is the request of a language model's stream. It has Choices choices for each prompt.
type generation struct {
	Prompts []gyre.Prompt `json:"prompts"`
	Choices int           `json:"choices"`
	// Sampling has the seed of a prompt's first choice. Its Tokens are cut to what the context has room for.
	Sampling gyre.Sampling `json:"sampling"`
}

// A piece is one token of a choice.
type piece struct {
	Choice int `json:"choice"`
	gyre.Completion
}

// tooLong begins the error for a prompt that does not fit. Clients look for these words of OpenAI's.
const tooLong = "the model's maximum context length is"

// Generator returns a language model's StreamFunc, and nil for any other model.
func Generator(p *gyre.Predictor) StreamFunc {
	if !p.Generates() {
		return nil
	}
	return func(ctx context.Context, request []byte, emit func([]byte)) (err error) {
		var g generation
		if err := json.Unmarshal(request, &g); err != nil {
			return err
		}
		prompts := make([][]int, len(g.Prompts))
		for i, prompt := range g.Prompts {
			if prompts[i], err = p.Encode(prompt); err != nil {
				return err
			} else if n := len(prompts[i]); n >= p.Context() {
				return fault.Inputf(
					"%s %d tokens, and the prompt has %d, which leaves no room for an answer; shorten it",
					tooLong,
					p.Context(),
					n,
				)
			}
		}
		var emitting sync.Mutex
		choices, ctx := errgroup.WithContext(ctx)
		for choice := range len(prompts) * g.Choices {
			prompt, ids, s := g.Prompts[choice/g.Choices], prompts[choice/g.Choices], g.Sampling
			s.Tokens, s.Seed = min(s.Tokens, p.Context()-len(ids)), s.Seed+uint64(choice%g.Choices)
			choices.Go(func() error {
				for token, err := range p.Stream(ctx, prompt, s) {
					if err != nil {
						return err
					}
					text, _ := json.Marshal(piece{choice, token})
					emitting.Lock()
					emit(text)
					emitting.Unlock()
				}
				return nil
			})
		}
		return choices.Wait()
	}
}

// generate gives each piece to use, which may end the stream with an error. restart is as in [Stream].
func (s *Stage) generate(ctx context.Context, g generation, use func(piece) error, restart func() bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request, _ := json.Marshal(g) // its numbers came from JSON
	err := s.Pool.Stream(ctx, &Stream{Request: request, Restart: restart, Emit: func(text []byte) {
		var p piece
		if ctx.Err() != nil {
			return
		} else if json.Unmarshal(text, &p) != nil || p.Choice < 0 || p.Choice >= len(g.Prompts)*g.Choices {
			cancel(errFrame)
		} else if err := use(p); err != nil {
			cancel(fmt.Errorf("%w: %w", errHungUp, err))
		}
	}})
	if cause := context.Cause(ctx); cause == context.Canceled { //nolint:errorlint // only the request's own
		return errHungUp
	} else if cause != nil {
		return cause
	}
	return err
}

// errHungUp has the status that nginx logs for it.
var errHungUp = statusErrorf(499, "the client has hung up")
