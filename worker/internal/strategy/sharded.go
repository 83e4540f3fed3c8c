package strategy

import (
	"fmt"
	"slices"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/sys/sysmem"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/worker/internal/comm"
	"github.com/gyre/gyre/worker/internal/progress"
	"github.com/gyre/gyre/worker/internal/store"
)

// Sharded is for a model that is split among the ranks: by ZeRO, by its tables' rows, or by tensor or pipeline
// parallelism. The model's plan does its own collectives, so a step is as in [AllReduce]. Each rank saves its own
// shard, and is healed by a survivor that holds the same shard. If a shard has no survivor, all ranks return to the
// latest checkpoint.
func Sharded(env Env) Strategy {
	sysmem.CollectEagerly()
	return &sharded{allReduce{Env: env}}
}

type sharded struct{ allReduce }

func (s *sharded) Heal(retained *Retained) (Origin, error) {
	s.retained = retained
	record, err := progress.Read(retained.State)
	if err != nil {
		return Origin{}, err
	}
	if retained.WorldSize != s.Comm.Size { // the shards are now cut differently
		record.Commits = 0
	}
	all, err := comm.AllGather(s.Ctx, s.Comm.World, record.Commits, int64(retained.Shard))
	if err != nil {
		return Origin{}, err
	}
	var held []heldShard
	for _, values := range all {
		held = append(held, heldShard{commits: values[0], shard: values[1]})
	}
	donors := findDonors(held, s.ShardOwner)
	if donors == nil {
		return s.inspectLatest(retained)
	}
	own := retained.State
	for rank, donor := range donors {
		if donor == rank || s.Comm.Rank != rank && s.Comm.Rank != donor {
			continue
		}
		pair, err := s.Comm.Join(fmt.Sprint("healing ", rank), []int{donor, rank})
		if err != nil {
			return Origin{}, err
		}
		received, err := s.transfer(pair, retained.State, 0)
		if err != nil {
			return Origin{}, err
		}
		if s.Comm.Rank == rank {
			own = received
		}
	}
	return Origin{State: own}, nil
}

// A heldShard is the shard that a rank has retained, and its commit. The commit is 0 if the rank has none.
type heldShard struct{ commits, shard int64 }

// findDonors finds the latest commit of which every shard survives, and returns for each rank a rank that holds its
// shard at that commit. It returns nil if there is no such commit.
func findDonors(held []heldShard, shardOwner func(rank int) int) (donors []int) {
	var best int64
	for _, candidate := range held {
		if candidate.commits <= best {
			continue
		}
		found := make([]int, len(held))
		for rank := range held {
			if wanted := (heldShard{candidate.commits, int64(shardOwner(rank))}); held[rank] == wanted {
				found[rank] = rank
			} else {
				found[rank] = slices.Index(held, wanted)
			}
		}
		if slices.Min(found) >= 0 {
			best, donors = candidate.commits, found
		}
	}
	return donors
}

func (s *sharded) Prepare(m *model.Model, optimizer model.Optimizer, from Origin) (Tensors, error) {
	t, err := s.newTrainer(m, optimizer, nil)
	if err == nil && from.hasWeights() { // in a new run each rank has initialized its own shard
		err = s.restore(t, from, s.Place.Shard())
	}
	if err == nil {
		s.keepOneCopy(from)
	}
	return t, err
}

func (s *sharded) Compress(c allreduce.Compression) error { return refuseCompression(c) }

func (s *sharded) NewWriter() (store.Writer, error) { return s.Store.NewShardWriter(s.ownShard) }

func (s *sharded) ShardOwner(rank int) int {
	place := s.Place
	place.Rank = rank
	return place.Shard()
}

func (s *sharded) ownShard(state *checkpoint.Checkpoint) *checkpoint.Checkpoint {
	return withoutSpares(state, s.Place.Shard() != s.Comm.Rank)
}

// WeightsSHA256 assembles the weights a stretch at a time, by summing bytes that are zero on all ranks but one.
func (s *sharded) WeightsSHA256(state *checkpoint.Checkpoint) (string, error) {
	assemble := func(stretch []byte) error { return allreduce.Sum(s.Ctx, s.Comm.World, stretch) }
	return s.ownShard(state).WeightsSHA256Of(assemble)
}
