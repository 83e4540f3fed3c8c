package strategy

import (
	"runtime/debug"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/sys/sysmem"
	"github.com/gyre/gyre/worker/internal/comm"
	"github.com/gyre/gyre/worker/internal/progress"
)

// This file has how a rank avoids a second copy of a state that is mostly embedding tables.

// keepOneCopy ends a Prepare that has succeeded. If the state is mostly tables, it drops the values that the generation
// started from, and has checkpoints written from live memory. A failure retains the live state in their place.
func (a *allReduce) keepOneCopy(from Origin) {
	mostly := a.trainer.MostlyTables()
	if a.State.Now.MostlyTables, a.State.Committed.MostlyTables = mostly, mostly; !mostly {
		return
	}
	a.Store.SaveInPlace()
	*a.retained = Retained{}
	if from.State != nil {
		*from.State = *withoutSpares(from.State, true)
	}
	sysmem.CollectEagerly()
	debug.FreeOSMemory()
}

// allFindTables reports whether every rank can read the latest checkpoint, and that is mostly tables. Each then reads
// it straight into its model.
func (e Env) allFindTables() (bool, error) {
	if !e.Store.MayResume() {
		return false, nil
	}
	var found *checkpoint.Checkpoint
	if stored, err := e.Store.Peek(); err == nil && stored != nil { // loading it will report any error
		found = &stored.Checkpoint
	}
	var commits int64
	if record, err := progress.Read(found); err == nil && record.MostlyTables {
		commits = record.Commits
	}
	all, err := comm.AllGather(e.Ctx, e.Comm.World, commits)
	return commits > 0 && !slices.ContainsFunc(all, func(theirs []int64) bool { return theirs[0] != commits }), err
}
