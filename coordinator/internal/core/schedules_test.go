package core

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gyre/gyre/proto"
)

func (w *world) submit(least, most int, steps int64) *simJob {
	return w.submitAs(nil, least, most, steps)
}

func (w *world) submitAs(command *proto.Command, least, most int, steps int64) *simJob {
	spec := &proto.JobSpec{
		Id: fmt.Sprint("j", len(w.jobs)), MinWorkers: int32(least), Workers: int32(most),
		Resources: map[string]float64{"CPU": 1},
		Spread:    w.chance(0.5), Tenant: fmt.Sprint(w.rand.IntN(2)), Detached: true, MaxRestarts: 1000,
		StepTimeoutMs: 600_000, Command: command, Priority: w.priority,
	}
	if parent := w.core.jobs[w.parent]; parent != nil {
		spec.Parent = &proto.Parent{Job: parent.id, Order: parent.Order}
	}
	w.jobs[spec.GetId()] = &simJob{
		spec: spec, steps: steps, groups: map[uint64][]string{}, succeeded: map[[2]uint64]bool{},
	}
	if err := w.core.Submit(spec, nil); err != nil {
		w.t.Fatal(err)
	}
	w.commit()
	return w.jobs[spec.GetId()]
}

// notice gives a node a spot notice, and starts another.
func (w *world) notice(n *simNode) {
	if !n.gone && !n.leaving && n.joined {
		n.leaving, n.up = true, append(n.up, &proto.NodeMessage{Message: &proto.NodeMessage_Leaving{}})
		w.addNode(int(n.info.GetResources()["CPU"]))
	}
}

// injectFault brings about one fault, or mends one.
func (w *world) injectFault() {
	n, workers := w.nodes[w.rand.IntN(len(w.nodes))], byKey(w.workers)
	k := &simWorker{dead: true}
	if len(workers) > 0 {
		k = workers[w.rand.IntN(len(workers))]
	}
	switch fault := w.rand.IntN(11); {
	case w.core == nil && fault < 6:
		w.startHead()
	case fault == 0:
		w.killWorker(k, true)
	case fault == 1: // one that never calls in fails its job
		k.frozen = !k.frozen && k.open
	case fault == 2 && !n.gone:
		w.killNode(n)
		w.addNode(int(n.info.GetResources()["CPU"]))
	case fault == 3:
		w.cut(n, !n.cut)
	case fault == 4:
		w.breakNode(n)
	case fault == 5 && !k.dead:
		w.breakWorker(k)
	case fault == 6:
		w.killHead()
	case fault == 7:
		w.notice(n)
	case fault == 8 && !k.dead:
		k.send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Signalled{}})
	case fault == 9 && w.core != nil && w.chance(0.3):
		j := byKey(w.jobs)[w.rand.IntN(len(w.jobs))]
		j.stopped = true
		w.core.stop(j.spec.GetId(), "asked")
	case fault == 10:
		for range 45 { // long enough for whatever is silent to be given up
			w.turn()
		}
	}
}

func (w *world) cut(n *simNode, cut bool) {
	if n.cut = true; cut {
		w.breakNode(n)
		for _, k := range n.workers {
			w.breakWorker(k)
		}
	}
	n.cut = cut
}

// finish mends what is broken, and checks that every job ends as it should, and leaves nothing.
func (w *world) finish() {
	if w.core == nil {
		w.startHead()
	}
	for _, n := range w.nodes {
		w.cut(n, false)
	}
	for turns := 0; len(w.core.jobs)+len(w.workers) > 0; turns++ {
		if w.turn(); turns > 2000 {
			w.t.Fatalf("it does not end: %v", w.core.Status(""))
		}
	}
	w.commit()
	for _, j := range w.jobs {
		switch outcome := j.end.GetOutcome(); {
		case j.spec.GetParent() != nil && outcome == proto.Outcome_OUTCOME_STOPPED && w.jobs[j.spec.GetParent().GetJob()].stopped:
		case j.spec.GetCommand() != nil && outcome == proto.Outcome_OUTCOME_FINISHED:
			for rank := range uint64(j.spec.GetWorkers()) {
				if !j.succeeded[[2]uint64{j.end.GetGeneration(), rank}] {
					w.t.Fatalf("%v ended with %v, though rank %d did not succeed", j.spec, j.end, rank)
				}
			}
		case outcome == proto.Outcome_OUTCOME_FINISHED && j.disk == j.steps:
		case j.stopped && outcome == proto.Outcome_OUTCOME_STOPPED && j.disk == j.end.GetProgress().GetStep():
		case j.stopped && outcome == proto.Outcome_OUTCOME_CANCELED:
		default:
			w.t.Fatalf("%v ended with %v, and step %d of %d on disk", j.spec, j.end, j.disk, j.steps)
		}
	}
}

// eachSeed runs a story in many small worlds.
func eachSeed(t *testing.T, seeds int, story func(*world)) {
	if testing.Short() {
		seeds /= 30
	}
	seed := 0
	defer func() {
		if t.Failed() {
			t.Log("the seed is", seed)
		}
	}()
	for ; seed < seeds; seed++ {
		w := newWorld(t, uint64(seed))
		cpus := 0
		for range 2 + w.rand.IntN(3) {
			n := 1 + w.rand.IntN(2)
			w.addNode(n)
			cpus += n
		}
		w.turn()
		w.lag, w.dupe = 0.4*w.rand.Float64(), 0.2*w.rand.Float64()
		for range 1 + w.rand.IntN(3) {
			least := 1 + w.rand.IntN(cpus)
			for j := w.submit(least, least+w.rand.IntN(2)*w.rand.IntN(4), 10+w.rand.Int64N(10)); j.events == 0; {
				w.turn()
			}
		}
		story(w)
	}
}

func TestCommandsEndWellUnderAnySchedule(t *testing.T) {
	t.Parallel()
	eachSeed(t, 600, func(w *world) {
		w.submitAs(&proto.Command{Ranks: true}, 2, 2, 10+w.rand.Int64N(10))
		w.submitAs(new(proto.Command), 1, 1, 10+w.rand.Int64N(10))
		for range 60 {
			if w.turn(); w.chance(0.2) {
				w.injectFault()
			}
		}
		w.finish()
	})
}

func TestPreemptedJobsEndWellUnderAnySchedule(t *testing.T) {
	t.Parallel()
	eachSeed(t, 600, func(w *world) {
		parent := w.submitAs(&proto.Command{Ranks: true}, 1, 1, 10+w.rand.Int64N(10))
		for range 60 {
			if w.parent = ""; w.chance(0.5) {
				w.parent = parent.spec.GetId()
			}
			if w.turn(); w.chance(0.1) {
				w.injectFault()
			} else if w.core != nil && w.chance(0.1) {
				w.priority = w.rand.Int32N(4)
				ranks := 1 + w.rand.IntN(2)
				w.submitAs(&proto.Command{Ranks: true}, ranks, ranks, 3)
			}
		}
		w.finish()
	})
}

func TestAnyScheduleOfFaultsEndsWell(t *testing.T) {
	t.Parallel()
	eachSeed(t, 3000, func(w *world) {
		for range 60 {
			if w.turn(); w.chance(0.2) {
				w.injectFault()
			}
		}
		w.finish()
	})
}

func TestNoticesAndALostHeadCostNoStep(t *testing.T) {
	t.Parallel()
	eachSeed(t, 1000, func(w *world) {
		for range 60 {
			switch w.turn(); {
			case w.chance(0.1):
				w.notice(w.nodes[w.rand.IntN(len(w.nodes))])
			case w.core == nil:
				w.startHead()
			case w.chance(0.05):
				w.killHead()
			}
		}
		w.finish()
		for _, j := range w.jobs {
			if j.taken != j.steps {
				w.t.Fatalf("%v took %d steps for %d", j.spec, j.taken, j.steps)
			}
		}
	})
}

func TestAThousandNodes(t *testing.T) {
	if testing.Short() {
		t.Skip("has no goroutines to race")
	}
	t.Parallel()
	w := newWorld(t, 1)
	for range 1000 {
		w.addNode(1)
	}
	w.turn()
	whole := w.submit(1000, 1000, 30)
	for range 40 {
		w.submit(25, 100, 5)
	}
	stepsOn := func() {
		for before, turns := whole.taken, 0; whole.taken < before+3; turns++ {
			if w.turn(); turns > 100 {
				t.Fatalf("it does not go on: %v", w.core.Status("").GetJobs()[0].GetReason())
			}
		}
	}
	stepsOn()
	for _, n := range slices.Clone(w.nodes[:100]) { // a rack
		w.killNode(n)
		w.addNode(1)
	}
	stepsOn()
	w.killHead()
	w.startHead()
	stepsOn()
	w.finish()
	if len(whole.groups) != 2 || whole.taken != whole.steps {
		t.Errorf("it took %d generations, and %d steps for %d", len(whole.groups), whole.taken, whole.steps)
	}
}
