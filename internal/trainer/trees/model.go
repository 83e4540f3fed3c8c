package trees

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/trees/gbdt"
	"github.com/gyre/gyre/internal/trainer/trees/xgboost"
)

// An ensemble is a trained forest.
type ensemble struct {
	*trainer.Description
	forest  *gbdt.Forest
	missing *xgboost.Missing // of a forest from XGBoost
}

var (
	_ trainer.Ensemble = ensemble{}
	_ trainer.Importer = Kind{}
)

// Load reads a forest.
func (Kind) Load(_ context.Context, d *trainer.Description, s *checkpoint.Stored) (trainer.Model, error) {
	tensors, err := trainer.ReadWeights(s)
	if err != nil {
		return nil, err
	}
	forest, err := gbdt.Load(tensors, d.Schema.Inputs(), len(d.Schema.Classes()))
	return ensemble{Description: d, forest: forest}, fault.Input(err)
}

// xgboostName matches XGBoost's binary formats too, so that they get an explanation.
var xgboostName = regexp.MustCompile(`(?i)\.(json|ubj|model|xgb|bst)$`)

// Import reads XGBoost's JSON model.
func (Kind) Import(ctx context.Context, path string) (*trainer.Description, trainer.Model, error) {
	if !xgboostName.MatchString(storage.Bare(path)) || storage.Base(path) == "manifest.json" {
		return nil, nil, nil
	}
	found, err := storage.Stat(ctx, path)
	if isFile := err == nil && !found.Folder; !isFile {
		return nil, nil, nil
	} else if found.Size > xgboost.MaxBytes {
		return nil, nil, fault.Inputf("it has %d bytes, and the limit for XGBoost's model is %d", found.Size,
			xgboost.MaxBytes)
	}
	file, err := storage.Open(ctx, found.Object)
	if err != nil {
		return nil, nil, storage.Blame(err)
	}
	defer func() { _ = file.Close() }()
	text := make([]byte, file.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.Size()), text); err != nil {
		return nil, nil, storage.Blame(err)
	}
	e := ensemble{Description: &trainer.Description{Job: jobspec.Job{Model: name}}}
	if e.forest, e.Schema, err = xgboost.Read(text); err == nil {
		e.missing, err = xgboost.ReadMissing(text, e.forest, e.Schema)
	}
	return e.Description, e, err
}

func (e ensemble) Predict(x []float32, _ int) ([]float32, map[int]error, error) {
	refused := e.missing.Screen(x, e.Schema.Inputs())
	return e.forest.Margins(x, e.Schema.Inputs()), refused, nil
}

func (ensemble) UseGPU() (bool, error) { return false, nil }
func (ensemble) Close()                {}

// WriteXGBoost takes the class weights' offsets out of the base scores, so that XGBoost's probabilities are calibrated
// too.
func (e ensemble) WriteXGBoost(w io.Writer) error {
	if e.missing.Recorded() {
		return fault.Inputf("the model takes a number for missing, which an export would lose; use XGBoost's own file")
	}
	offsets, err := e.LogitOffsets()
	if err != nil {
		return err
	}
	calibrated := *e.forest
	calibrated.Base = slices.Clone(calibrated.Base)
	for class, offset := range offsets {
		if len(calibrated.Base) > 1 {
			calibrated.Base[class] -= float32(offset)
		} else { // the one output is the second class's less the first's
			calibrated.Base[0] -= float32(offset) * float32(2*class-1)
		}
	}
	if err := xgboost.Write(w, &calibrated, e.Schema); err != nil {
		return fmt.Errorf("exporting the trees: %w", err)
	}
	return nil
}

func (e ensemble) Importance() []trainer.Importance {
	inputs := e.Schema.RawInputs()
	all := make([]trainer.Importance, len(inputs))
	for i, use := range e.forest.Uses(len(inputs)) {
		all[i] = trainer.Importance{
			Feature: inputs[i].Name, Weight: use.Splits, TotalGain: use.Gain, TotalCover: use.Cover,
		}
	}
	slices.SortStableFunc(all, func(a, b trainer.Importance) int { return cmp.Compare(b.TotalGain, a.TotalGain) })
	return all
}
