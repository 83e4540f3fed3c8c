package predict

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/kinds"
)

// Open loads a checkpoint, a Hugging Face model or PEFT adapter (a folder or an hf:// URL), or a file that has
// XGBoost's JSON model. Of a run's folder it loads the best checkpoint if the run had validation, and otherwise the
// latest; [checkpoint.Latest] always names that. A hand-written loop's network, or one whose architecture this program
// has not registered, runs from the plan that the checkpoint stores.
func Open(ctx context.Context, path string) (*Predictor, error) {
	d, m, err := importModel(ctx, path)
	if m == nil && err == nil {
		if readErr := checkpoint.UsePreferred(ctx, path, func(s *checkpoint.Stored) error {
			d, m, err = load(ctx, s)
			return nil
		}); readErr != nil {
			return nil, readErr
		}
	}
	p := &Predictor{model: m, threads: runtime.GOMAXPROCS(0), instances: new(sync.Pool)}
	if err == nil {
		p.schema, p.classes = d.Schema, d.Schema.Classes()
		if !d.Schema.IsPlain() {
			p.heads = d.Schema.Heads()
		}
		p.offsets, err = d.LogitOffsets()
	}
	if err == nil {
		err = p.openCatalogue()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if p.Generates() {
		p.batcher = &batcher{newDecoder: m.(trainer.LanguageModel).NewDecoder}
		p.generationConfig = d.Origin.Files[generationConfigFile]
	}
	return p, nil
}

func load(ctx context.Context, s *checkpoint.Stored) (*trainer.Description, trainer.Model, error) {
	d, err := trainer.DescribeForPrediction(&s.Checkpoint)
	if err != nil {
		return nil, nil, err
	}
	m, err := kinds.Of(d.Job).Load(ctx, d, s)
	return d, m, err
}

// importModel returns no model and no error if the path is not a file of another program.
func importModel(ctx context.Context, path string) (*trainer.Description, trainer.Model, error) {
	for _, kind := range kinds.All {
		if importer, can := kind.(trainer.Importer); can {
			if d, m, err := importer.Import(ctx, path); m != nil || err != nil {
				return d, m, err
			}
		}
	}
	return nil, nil, nil
}
