package predict

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/compute/rng"
)

// A sampler draws the tokens of one generation. It applies the penalties, the temperature, top-k and top-p in that
// order, as Transformers does.
type sampler struct {
	Sampling // resolved
	draws    *rand.Rand
	// drawn counts each token so far, with 0 for one that is only in the prompt. It is nil if there is no penalty.
	drawn map[int]int
}

func newSampler(s Sampling, prompt []int) *sampler {
	m := &sampler{Sampling: s, draws: rand.New(&rng.Source{Key: rng.Key(s.Seed).Named("generate")})}
	if s.RepetitionPenalty != 1 || s.PresencePenalty != 0 || s.FrequencyPenalty != 0 {
		m.drawn = map[int]int{}
		for _, id := range prompt {
			m.drawn[id] = 0
		}
	}
	return m
}

// draw changes the logits. It fails if they are not finite.
func (s *sampler) draw(logits []float32, room *scratch) (id int, ok bool) {
	for id, times := range s.drawn {
		if logits[id] > 0 {
			logits[id] /= float32(s.RepetitionPenalty)
		} else {
			logits[id] *= float32(s.RepetitionPenalty)
		}
		if times > 0 {
			logits[id] -= float32(s.PresencePenalty + float64(s.FrequencyPenalty*float64(times)))
		}
	}
	if sum := kernel.Sum(logits); sum*0 != 0 {
		return 0, false
	}
	top := logits[0]
	for i, v := range logits {
		if v > top {
			id, top = i, v
		}
	}
	if s.TopK != 1 {
		id = s.sample(logits, top, room)
	}
	if s.drawn != nil {
		s.drawn[id]++
	}
	return id, true
}

func (s *sampler) sample(logits []float32, top float32, room *scratch) int {
	const least = -100 // whose exponential is 0
	n, scale := len(logits), float32(min(1/s.Temperature, math.MaxFloat32))
	room.weights, room.ids = slices.Grow(room.weights[:0], n)[:n], slices.Grow(room.ids[:0], n)[:n]
	weights, ids := room.weights, room.ids
	for i, v := range logits {
		if weights[i], ids[i] = (v-top)*scale, int32(i); !(weights[i] > least) {
			weights[i] = least
		}
	}
	kernel.Exp(weights, weights)
	total := func() (sum float64) {
		for _, id := range ids {
			sum += float64(weights[id])
		}
		return sum
	}
	likelier := func(a, b int32) int { return cmp.Or(cmp.Compare(logits[b], logits[a]), cmp.Compare(a, b)) }
	if s.TopK < n {
		ids = room.likeliest(ids, float64(s.TopK), true, likelier)
		slices.SortFunc(ids, likelier)
	}
	if s.TopP < 1 {
		ids = room.likeliest(ids, s.TopP*total(), false, likelier)
	}
	target, sum := (1-s.draws.Float64())*total(), 0.0
	for _, id := range ids {
		if sum += float64(weights[id]); sum >= target {
			return int(id)
		}
	}
	return int(ids[0])
}

// A weight is from 0 to 1, so its leading bits are a bucket of weights that are within about 3% of one another.
const bucketShift, buckets = 18, 1 << 12

// scratch is the memory that samplers share.
type scratch struct {
	weights   []float32
	ids, edge []int32
}

// likeliest cuts ids down to the fewest likeliest whose weights, or whose count, reach an amount. It is a radix
// selection, which sorts only the bucket in which the cut falls.
func (room *scratch) likeliest(ids []int32, amount float64, count bool, likelier func(a, b int32) int) []int32 {
	var sums [buckets]float64
	weights := room.weights
	bucket := func(id int32) uint32 { return math.Float32bits(weights[id]) >> bucketShift % buckets }
	size := func(id int32) float64 {
		if count {
			return 1
		}
		return float64(weights[id])
	}
	for _, id := range ids {
		sums[bucket(id)] += size(id)
	}
	cut := uint32(buckets - 1)
	for ; cut > 0 && sums[cut] < amount; cut-- {
		amount -= sums[cut]
	}
	kept, edge := ids[:0], room.edge[:0]
	for _, id := range ids {
		if b := bucket(id); b > cut {
			kept = append(kept, id)
		} else if b == cut {
			edge = append(edge, id)
		}
	}
	slices.SortFunc(edge, likelier)
	for i := 0; i < len(edge) && amount > 0; i++ {
		kept, amount = append(kept, edge[i]), amount-size(edge[i])
	}
	room.edge = edge
	return kept
}
