package declared

import (
	"cmp"
	"context"
	"math"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
)

// A job with no epochs finds their number from rows that it does not train on. These are its validation data if it has
// any. Otherwise a small table is cross-validated and then trained on whole, and of other data a part is held out.

const (
	// Fewer than fewestRows are too few to hold any out, and a table of up to smallTable is cross-validated.
	fewestRows, smallTable = 20, 20_000
	// A holdout is one row in holdOneIn, but of no more than about mostHeld.
	holdOneIn, mostHeld = 10, 100_000
)

// chooseLength settles a new run's. It leaves the job with epochs, or with rows to validate on.
func (r *run) chooseLength(ctx context.Context) error {
	rows := r.train.Rows()
	switch oneIn := max(holdOneIn, rows/mostHeld); {
	case r.Job.Folds > 0:
		if err := r.checkFoldRows(); err != nil {
			return err
		}
		return r.crossValidate(ctx)
	case r.Job.Epochs > 0 || r.validation != nil:
	case rows < fewestRows:
		r.Job.Epochs = r.length().Fixed
		r.notef("%d rows are too few for any to be held out, so training takes %d epochs; --epochs sets another number",
			rows, r.Job.Epochs)
	case r.hasPretrainedRows() && r.splitsAsPretrained(oneIn):
		r.HeldOut = oneIn
	case r.hasPretrainedRows():
		r.Job.Epochs = r.length().Fixed
		r.notef(
			"%s was trained on these very rows, so none can be held out, and training takes %d epochs; "+
				"give --epochs or --validation", r.Job.Weights, r.Job.Epochs)
	case rows <= smallTable && r.kind.Data(r.Job).Input == "table" && !r.w.Place().Splits() && len(r.Job.Metrics) == 0:
		return r.crossValidate(ctx)
	default:
		r.HeldOut = oneIn
	}
	if l := r.length(); l.Planned && r.Job.Epochs == 0 {
		const patience = 2
		r.Job.Epochs = l.Fixed
		jobspec.SetDefault(&r.Job, &r.Job.Patience, patience)
	}
	return nil
}

// holdOut sets aside the rows that the run's length asks for. Validation data that a resume brings takes their place.
func (r *run) holdOut() error {
	if r.HeldOut == 0 {
		return nil
	}
	rest, held, err := r.train.Split(data.Fold{Of: r.HeldOut, Seed: r.Job.Seed})
	if err != nil {
		return err
	}
	r.notef("held out %d of the %d rows, to choose how long to train; with --epochs, a new run trains on all",
		held.Rows(), r.train.Rows())
	if r.train = rest; r.validation == nil {
		r.validation = held
	}
	return nil
}

// A stopRule says when a run ends, and which of its epochs are scored.
type stopRule struct {
	most int
	// patience, unless it is 0, is the epochs to go on for without progress.
	patience int
	// chooses makes that at least a quarter of the epochs so far, and ignores gains that are too small to matter.
	chooses bool
	// leastGain is the smallest that matters, besides a share of the score.
	leastGain float64
	// sparse scores the epochs after the first hundred only as their number grows by a fiftieth.
	sparse bool
}

func (r *run) length() trainer.Length { return r.kind.Length(r.Job, r.train.Rows()) }

// stopRule is for a run of so many epochs, or 0 for as many as it takes.
func (r *run) stopRule(epochs int) stopRule {
	length := r.length()
	rule := stopRule{most: cmp.Or(epochs, length.Most), patience: r.Job.Patience}
	if epochs == 0 && !jobspec.IsGiven(&r.Job, &r.Job.Patience) {
		rule.patience, rule.chooses = length.Patience, true
	} else if epochs > 0 && epochs == r.ChosenEpochs { // the patience was spent on the folds
		rule.patience = 0
	}
	if !r.monitored().InUnits { // which may be of any size
		rule.leastGain = 2e-5
	}
	rule.sparse = length.SmallEpochs && (rule.chooses || epochs > 0 && epochs == r.ChosenEpochs)
	return rule
}

// scores reports whether a run scores and saves an epoch, which counts from 1.
func (rule stopRule) scores(epoch int) bool {
	const fiftieth = 50
	return !rule.sparse || epoch == rule.most || epoch%max(epoch/fiftieth, 1) == 0
}

// scheduledEpochs returns those that the learning rate's schedule spans. A run that was cross-validated has that of its
// folds.
func (r *run) scheduledEpochs() int {
	if r.Job.Epochs == r.ChosenEpochs {
		return r.length().Most
	}
	return r.stopRule(r.Job.Epochs).most
}

// earlyStop is how a run's scores have gone.
type earlyStop struct {
	BestEpoch int     `json:"best_epoch"` // from 1; 0 until there is a finite score
	BestScore float64 `json:"best_score"`
	Stale     int     `json:"stale"`            // epochs since then
	Series    int     `json:"series,omitempty"` // of the scores
}

// observe takes the score of an epoch, and reports whether it is the best so far.
func (s *earlyStop) observe(epoch int, score float64, rule stopRule) bool {
	const leastShare = 1e-4
	bar := s.BestScore
	if rule.chooses {
		bar -= max(leastShare*math.Abs(bar), rule.leastGain)
	}
	if s.Stale++; s.BestEpoch > 0 {
		s.Stale = epoch - s.BestEpoch
	}
	best := score < math.Inf(1) && (s.BestEpoch == 0 || score < bar)
	if best {
		s.BestEpoch, s.BestScore, s.Stale = epoch, score, 0
	}
	return best
}

func (s *earlyStop) reached(rule stopRule) bool {
	return rule.patience > 0 && s.Stale >= rule.patience && (!rule.chooses || s.Stale >= s.BestEpoch/4)
}
