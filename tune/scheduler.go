package tune

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
)

// A scheduler decides how long each trial trains. It keeps no state besides the trials.
type scheduler interface {
	// firstLimit is the report after which a new trial pauses, or 0.
	firstLimit() int
	// advance returns the paused trials to resume now. idle means that no trial is running, and no more will be
	// sampled.
	advance(trials []*trial, idle bool) []promotion
	// shouldPrune reports whether a trial should stop early, after the report that it has just made.
	shouldPrune(t *trial, trials []*trial) bool
}

// A promotion resumes a trial up to a new limit. With a source, it resumes from that trial's checkpoint with new
// parameters, as in PBT's exploit and explore.
type promotion struct {
	trial  *trial
	limit  int
	source *trial
	params Params
}

// fifo runs every trial to its end.
type fifo struct{}

func (fifo) firstLimit() int                    { return 0 }
func (fifo) advance([]*trial, bool) []promotion { return nil }
func (fifo) shouldPrune(*trial, []*trial) bool  { return false }

// asha is the asynchronous successive halving of Li et al. (2020), algorithm 2.
type asha struct {
	fifo
	grace, reduction int
	last             int // a whole trial's reports, or 0 if that is not known
}

func (a asha) firstLimit() int {
	if a.last > 0 && a.grace >= a.last {
		return 0
	}
	return a.grace
}

// nextRung returns the rung above one, or 0 for the end of the trial. A rung close to the end is skipped, since it
// would save too little.
func (a asha) nextRung(rung int) int {
	if next := rung * a.reduction; next <= maxCount && (a.last == 0 || 3*next <= 2*a.last) {
		return next
	}
	return 0
}

// advance promotes the best paused trial that is in the top 1/reduction of its rung, trying the highest rung first.
// When nothing else is left to do, it promotes one anyway, so that some trial runs to its end.
func (a asha) advance(trials []*trial, idle bool) []promotion {
	waiting, finished := map[int]bool{}, 0 // the most reports of one that has
	for _, t := range trials {
		switch t.State {
		case Paused:
			waiting[t.Limit] = true
		case Finished:
			finished = max(finished, t.Reports, len(t.scores))
		}
	}
	var fallback []promotion
	for _, rung := range slices.Backward(slices.Sorted(maps.Keys(waiting))) {
		there := slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool {
			if t.Limit == rung {
				return t.State == Running
			}
			return t.Limit != 0 && t.Limit < rung || len(t.scores) < rung
		})
		score := func(t *trial) float64 {
			if len(t.scores) < rung || t.State == Failed && t.Limit == rung {
				return t.score()
			}
			return t.scores[rung-1]
		}
		slices.SortStableFunc(there, func(a, b *trial) int { return cmp.Compare(score(a), score(b)) })
		place := slices.IndexFunc(there, func(t *trial) bool { return t.State == Paused && t.Limit == rung })
		if best := []promotion{{trial: there[place], limit: a.nextRung(rung)}}; place < len(there)/a.reduction {
			return best
		} else if fallback == nil && idle && finished <= rung {
			fallback = best
		}
	}
	return fallback
}

// stoppingASHA is the variant of ASHA that never pauses a trial, as in Ray Tune.
type stoppingASHA struct {
	fifo
	grace, reduction int
}

// shouldPrune stops a trial that has just passed a rung, unless it is in the top 1/reduction of those that had before.
func (a stoppingASHA) shouldPrune(t *trial, trials []*trial) bool {
	rung := a.grace
	for rung*a.reduction <= t.Reports {
		rung *= a.reduction
	}
	var scores []float64
	for _, other := range trials {
		if other != t && len(other.scores) >= rung {
			scores = append(scores, other.scores[rung-1])
		}
	}
	if slices.Sort(scores); t.Reports < rung || t.before >= rung || len(scores) == 0 {
		return false
	}
	place, between := math.Modf(float64(len(scores)-1) / float64(a.reduction))
	cutoff := scores[int(place)]
	if between > 0 {
		cutoff += between * (scores[int(place)+1] - cutoff)
	}
	return t.scores[rung-1] > cutoff
}

// median is the median stopping rule of Golovin et al. (2017).
type median struct {
	fifo
	grace, minPeers int
}

// shouldPrune compares a trial's best score so far with the median of the others' means up to the same report.
func (m median) shouldPrune(t *trial, trials []*trial) bool {
	n := len(t.scores)
	var means []float64
	for _, other := range trials {
		if other != t && n >= m.grace && len(other.scores) >= n {
			means = append(means, other.sums[n-1]/float64(n))
		}
	}
	if slices.Sort(means); len(means) < m.minPeers {
		return false
	}
	return slices.Min(t.scores) > (means[len(means)/2]+means[(len(means)-1)/2])/2
}

// pbt is the population-based training of Jaderberg et al. (2017), with truncation selection. The population moves in
// step, so that the result does not depend on timing.
type pbt struct {
	fifo
	interval int
	quantile float64
	sampler
	// mayChange reports whether a checkpoint can go on with another value.
	mayChange func(key string) bool
}

const (
	resampleOdds = 0.25
	shrink, grow = 0.8, 1.2
)

func (p pbt) firstLimit() int { return p.interval }

// advance gives each trial of the worst quantile the checkpoint of one of the best quantile, and a perturbation of its
// parameters.
func (p pbt) advance(trials []*trial, idle bool) (promotions []promotion) {
	if !idle {
		return nil
	}
	ranked := slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return t.State != Paused })
	slices.SortFunc(ranked, compare)
	n := min(int(math.Ceil(p.quantile*float64(len(ranked)))), len(ranked)/2)
	for place, t := range ranked {
		m := promotion{trial: t, limit: t.Limit + p.interval}
		if r := p.random(t.ID, m.limit); place >= len(ranked)-n {
			m.source = ranked[r.IntN(n)]
			m.params = p.explore(m.source.Params, r)
		}
		promotions = append(promotions, m)
	}
	return promotions
}

func (p pbt) explore(params Params, r *rand.Rand) Params {
	params = maps.Clone(params)
	for _, a := range slices.Concat(p.grids, p.drawn) {
		was, side := params[a.key], r.IntN(2)
		value := a.at(r.Float64())
		switch {
		case r.Float64() < resampleOdds:
		case !a.ranged: // to a neighbour in the list
			value = a.choices[min(max(slices.Index(a.choices, was)+2*side-1, 0), len(a.choices)-1)]
		default:
			if value = a.nearest(was.Float() * []float64{shrink, grow}[side]); value == was && a.step != 0 {
				value = a.nearest(was.Float() + float64(2*side-1)*a.step)
			}
		}
		if p.mayChange(a.key) {
			params[a.key] = value
		}
	}
	return params
}
