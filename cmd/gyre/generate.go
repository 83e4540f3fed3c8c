package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
)

type generateFlags struct {
	*pflag.FlagSet
	sampling     gyre.Sampling
	text, system string
	chat, json   bool
}

func generateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "generate DIR --prompt TEXT",
		Short: "Sample text from a language model",
		Long: "Print the prompt and what a language model adds to it, or with --chat its answer.\n" +
			"DIR is a run's folder, one checkpoint, a Hugging Face folder or hf://OWNER/NAME.\n" + whichCheckpoint,
		Example: "  gyre generate runs/gpt --prompt \"Once upon\" --tokens 100\n" +
			"  gyre generate hf://HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt Hello",
		Args: cobra.ExactArgs(1),
	}
	f := &generateFlags{FlagSet: command.Flags()}
	s := &f.sampling
	f.SortFlags = false
	f.StringVar(&f.text, "prompt", "", "the `text` to go on from, or token ids if the model has no tokenizer")
	f.BoolVar(&f.chat, "chat", false, "send the prompt as a user's message, through the model's chat template")
	f.StringVar(&f.system, "system", "", "the `text` of a system message, for --chat")
	f.IntVar(&s.Tokens, "tokens", 200, "the most tokens to add")
	f.Float64Var(&s.Temperature, "temperature", 0,
		"lower is more predictable, and 0 always takes the likeliest token (default: the model's, or 1)")
	f.IntVar(&s.TopK, "top-k", 0, "draw only from the `N` likeliest tokens; 0 for all (default: the model's, or all)")
	f.Float64Var(&s.TopP, "top-p", 0,
		"draw only from the likeliest tokens whose probabilities add up to `P` (default: the model's, or 1)")
	f.Float64Var(&s.RepetitionPenalty, "repetition-penalty", 0,
		"above 1 makes the tokens so far less likely (default: the model's, or 1)")
	f.StringArrayVar(&s.Stop, "stop", nil, "end before this `text`; may be repeated")
	f.Uint64Var(&s.Seed, "seed", 0, "seed of the draws")
	f.BoolVar(&s.IgnoreConfig, "ignore-generation-config", false,
		"take no defaults from the model's generation_config.json")
	f.BoolVar(&f.json, "json", false, "print the new text and its tokens as one JSON object")
	which := addCheckpointFlags(f.FlagSet)
	which.addComputeFlags(f.FlagSet)
	return interruptible(command, func(ctx context.Context, args []string) error {
		if err := f.resolve(); err != nil {
			return err
		}
		predictor, err := which.open(ctx, args[0])
		if err != nil {
			return err
		}
		defer predictor.Close()
		return f.generate(ctx, predictor)
	})
}

// resolve checks the flags, and says what a zero that was given means.
func (f *generateFlags) resolve() error {
	s := &f.sampling
	switch {
	case s.Tokens < 1:
		return fault.Inputf("--tokens must be more than 0")
	case f.Changed("system") && !f.chat:
		return fault.Inputf("--system needs --chat")
	case f.chat && f.text == "":
		return fault.Inputf("--chat needs the user's message in --prompt")
	case f.Changed("repetition-penalty") && s.RepetitionPenalty == 0:
		return fault.Inputf("--repetition-penalty must be more than 0; 1 is no penalty")
	case f.Changed("temperature") && s.Temperature == 0, f.Changed("top-p") && s.TopP == 0:
		s.TopK = 1
	case f.Changed("top-k") && s.TopK == 0:
		s.TopK = gyre.AllTokens
	}
	return nil
}

func (f *generateFlags) prompt() (p gyre.Prompt) {
	if !f.chat {
		return gyre.Prompt{Text: f.text}
	} else if f.Changed("system") {
		p.Messages = []data.Message{{Role: "system", Content: f.system}}
	}
	p.Messages = append(p.Messages, data.Message{Role: "user", Content: f.text})
	return p
}

func (f *generateFlags) generate(ctx context.Context, predictor *gyre.Predictor) error {
	prompt := f.prompt()
	ids, err := predictor.Encode(prompt)
	if err != nil {
		return err
	} else if seen := predictor.Context(); len(ids) > seen {
		fmt.Fprintf(os.Stderr, "the prompt has %d tokens, and the model sees only the last %d\n", len(ids), seen)
	}
	if f.json {
		whole, err := predictor.Complete(ctx, prompt, f.sampling)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(whole)
	}
	// The prompt waits for the first token, so that an error comes alone.
	terminal, pending := term.IsTerminal(int(os.Stdout.Fd())), prompt.Text
	for piece, err := range predictor.Stream(ctx, prompt, f.sampling) {
		if err != nil {
			return err
		}
		text := pending + piece.Text
		if pending = ""; terminal {
			text = strings.Map(harmless, text)
		}
		if _, err := fmt.Print(text); err != nil {
			return err
		}
	}
	_, err = fmt.Println()
	return err
}

// harmless replaces the characters that a terminal would obey.
func harmless(r rune) rune {
	if unicode.IsControl(r) && r != '\n' && r != '\t' {
		return utf8.RuneError
	}
	return r
}
