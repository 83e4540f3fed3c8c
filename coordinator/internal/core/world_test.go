package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/gyre/gyre/proto"
)

// A world is a model of nodes, workers and the streams to them, around the real core.
type world struct {
	parent   string // of the jobs that are submitted next
	priority int32  // of the jobs that are submitted next
	t        *testing.T
	rand     *rand.Rand
	core     *Core // nil while the head is down
	disk     memory
	lag      float64 // the chance that something waits for another turn
	dupe     float64 // the chance that a message comes twice

	nodes   []*simNode
	byID    map[string]*simNode
	workers map[uint64]*simWorker
	jobs    map[string]*simJob
	shell   []func() // what the head's own goroutines have yet to do
}

// A stream carries messages in order, and loses those under way when it breaks.
type stream[Up, Down any] struct {
	open bool
	up   []Up
	down []Down
}

type simNode struct {
	stream[*proto.NodeMessage, *proto.NodeCommand]
	info                       *proto.NodeInfo
	gone, cut, leaving, joined bool
	workers                    []*simWorker
	exits                      []*proto.WorkerExit
}

type simWorker struct {
	stream[*proto.WorkerMessage, *proto.WorkerCommand]
	id           uint64
	node         *simNode
	dead, frozen bool
	replay       []*proto.WorkerMessage

	generation       uint64
	begin            *proto.Begin
	training, healed bool
	stop             bool
	step             int64      // of the state that it holds
	unsaved          []int64    // checkpoints that are still to publish
	publishing       bool       // the first of them
	end              *proto.End // to send once they are
}

type simJob struct {
	spec               *proto.JobSpec
	steps, taken, disk int64
	stopped            bool
	groups             map[uint64][]string
	newest             uint64 // generation that any worker has heard of
	events             uint64
	report             int64
	end                *proto.End
	succeeded          map[[2]uint64]bool // the copies of a command, by generation and rank
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, rand: rand.New(rand.NewPCG(seed, 0)), byID: map[string]*simNode{}, workers: map[uint64]*simWorker{},
		jobs: map[string]*simJob{},
	}
	w.startHead()
	return w
}

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

func (w *world) addNode(cpus int) {
	id := fmt.Sprint("n", len(w.nodes))
	n := &simNode{
		info: &proto.NodeInfo{
			Id: id, Name: id, Host: fmt.Sprint(len(w.nodes) % 3), Resources: map[string]float64{"CPU": float64(cpus)},
		},
	}
	w.nodes, w.byID[id] = append(w.nodes, n), n
}

func (w *world) startHead() {
	w.core = New(Config{Persistent: true})
	w.core.Restore(w.disk.load(w.t))
	// A real head takes its ids from the clock.
	for id := range w.workers {
		w.core.lastID = max(w.core.lastID, id)
	}
	w.core.lastID += 1000
}

// killHead loses all that the core has not handed over to be stored.
func (w *world) killHead() {
	w.core, w.shell = nil, nil
	for _, n := range w.nodes {
		w.breakNode(n)
	}
	for _, k := range byKey(w.workers) {
		w.breakWorker(k)
		k.publishing = false
	}
}

func (w *world) breakNode(n *simNode) {
	if n.open && w.core != nil && !n.cut {
		w.core.Detach(n.info.GetId())
	}
	n.stream = stream[*proto.NodeMessage, *proto.NodeCommand]{}
}

func (w *world) breakWorker(k *simWorker) {
	if k.open && w.core != nil && !k.node.cut {
		w.core.WorkerDisconnected(k.id)
	}
	k.stream = stream[*proto.WorkerMessage, *proto.WorkerCommand]{}
}

func (w *world) killWorker(k *simWorker, killed bool) {
	if n := k.node; !k.dead {
		w.breakWorker(k)
		exit := &proto.WorkerExit{Worker: k.id, Killed: killed, Cause: "ended"}
		k.dead, n.exits, n.up = true, append(n.exits, exit),
			append(n.up, &proto.NodeMessage{Message: &proto.NodeMessage_Exit{Exit: exit}})
		n.workers = slices.DeleteFunc(n.workers, func(other *simWorker) bool { return other == k })
		delete(w.workers, k.id)
	}
}

func (w *world) killNode(n *simNode) {
	for _, k := range slices.Clone(n.workers) {
		w.killWorker(k, true)
	}
	w.breakNode(n)
	n.gone = true
}

// drip hands over some of a queue, and some of that twice.
func drip[T any](w *world, queue *[]T, handle func(T)) {
	for len(*queue) > 0 && !w.chance(w.lag) {
		message := (*queue)[0]
		if !w.chance(w.dupe) {
			*queue = (*queue)[1:]
		}
		handle(message)
	}
}

// turn is one beat of the clock.
func (w *world) turn() {
	pool := map[string]bool{}
	for _, n := range w.nodes {
		if !n.gone && !n.cut && w.core != nil {
			pool[n.info.GetId()] = !w.chance(w.lag / 10) // some accusations are false
			w.turnNode(n)
		}
	}
	for _, k := range byKey(w.workers) {
		if !k.frozen && !k.dead {
			w.train(k)
			if !k.node.cut && w.core != nil {
				w.turnWorker(k)
			}
		}
	}
	if w.core != nil {
		w.core.SetPool(pool)
		w.core.Tick()
		drip(&world{rand: w.rand, lag: w.lag}, &w.shell, func(task func()) { task() })
		if w.core.Advance(); !w.chance(w.lag) {
			w.commit()
		}
	}
}

func (w *world) turnNode(n *simNode) {
	id := n.info.GetId()
	if !n.open {
		if w.chance(w.lag) {
			return
		}
		hello := &proto.NodeHello{
			Info: protobuf.CloneOf(n.info), GossipName: id, First: !n.joined, Leaving: n.leaving, Exits: n.exits,
		}
		for _, k := range n.workers {
			hello.Workers = append(hello.Workers, k.id)
		}
		n.open, n.joined = true, true
		w.core.Attach(hello)
	}
	n.up = append(n.up, nil)
	drip(w, &n.up, func(m *proto.NodeMessage) { w.core.NodeMessage(id, m) })
	drip(w, &n.down, func(command *proto.NodeCommand) {
		switch launch := command.GetLaunch().GetWorker(); {
		case n.gone:
		case command.GetDismiss():
			w.killNode(n)
		case command.GetRelease() != nil && w.workers[command.GetRelease().GetWorker()] != nil:
			w.killWorker(w.workers[command.GetRelease().GetWorker()], command.GetRelease().GetKill())
		case launch != 0 && w.workers[launch] == nil && !slices.ContainsFunc(n.exits, func(e *proto.WorkerExit) bool {
			return e.GetWorker() == launch
		}):
			w.workers[launch] = &simWorker{id: launch, node: n}
			n.workers = append(n.workers, w.workers[launch])
		}
	})
}

func (k *simWorker) send(m *proto.WorkerMessage) {
	k.replay, k.up = append(k.replay[max(0, len(k.replay)-8):], m), append(k.up, m)
}

func (w *world) turnWorker(k *simWorker) {
	if !k.open {
		if w.chance(w.lag) {
			return
		}
		if !w.core.WorkerHello(&proto.WorkerHello{Worker: k.id, Pid: 1, RingAddress: fmt.Sprint(k.id)}) {
			w.commit()
			w.killWorker(k, false)
			return
		}
		k.open, k.up = true, slices.Clone(k.replay)
	}
	k.up = append(k.up, &proto.WorkerMessage{
		Message: &proto.WorkerMessage_Heartbeat{
			Heartbeat: &proto.Heartbeat{Generation: k.generation, Saving: k.end != nil},
		},
	})
	drip(w, &k.up, func(m *proto.WorkerMessage) { w.core.WorkerMessage(k.id, protobuf.CloneOf(m)) })
	drip(w, &k.down, func(command *proto.WorkerCommand) { w.obey(k, command) })
	if len(k.unsaved) > 0 && !k.publishing && !k.dead {
		w.publish(k)
	}
}

func (w *world) obey(k *simWorker, command *proto.WorkerCommand) {
	switch generation := command.GetGeneration(); {
	case command.GetDismiss():
		w.killWorker(k, false)
	case generation < k.generation || command.GetWelcome() != nil:
	case generation == k.generation:
		if k.stop = k.stop || command.GetStop(); command.GetAbort() {
			k.finish(proto.Outcome_OUTCOME_BROKEN)
		}
	case command.GetAbort():
		k.send(&proto.WorkerMessage{
			Message: &proto.WorkerMessage_End{
				End: &proto.End{Generation: generation, Outcome: proto.Outcome_OUTCOME_BROKEN},
			},
		})
	case command.GetBegin() != nil:
		if k.training || k.end != nil {
			w.t.Fatalf("worker %d was given generation %d while still in %d", k.id, generation, k.generation)
		}
		k.generation, k.begin, k.training, k.healed, k.stop = generation, command.GetBegin(), true, false, false
		j := w.jobs[k.begin.GetJob().GetId()]
		j.newest = max(j.newest, generation)
	}
}

func (k *simWorker) finish(outcome proto.Outcome) {
	if k.training {
		k.training, k.end = false, &proto.End{
			Generation: k.generation, Outcome: outcome, Progress: &proto.Progress{Step: k.step},
		}
	}
}

// train takes a step of a whole group, on the turn of its rank 0.
func (w *world) train(k *simWorker) {
	if k.end != nil && len(k.unsaved) == 0 {
		k.send(&proto.WorkerMessage{Message: &proto.WorkerMessage_End{End: k.end}})
		k.end = nil
	}
	if !k.training || w.chance(w.lag) {
		return
	} else if k.begin.GetSeat() != nil {
		w.supervise(k)
		return
	}
	var group []*simWorker
	ready := true
	for _, address := range k.begin.GetPeers() {
		id, _ := strconv.ParseUint(address, 10, 64)
		peer := w.workers[id]
		if peer == nil || peer.generation == k.generation && !peer.training {
			k.finish(proto.Outcome_OUTCOME_BROKEN)
			return
		}
		group, ready = append(group, peer), ready && peer.generation == k.generation && !peer.frozen &&
			(peer.node == k.node || !peer.node.cut && !k.node.cut)
		if k.begin.GetRank() != 0 && len(group) == 2 {
			return // which keeps a large group quick; rank 0 looks at all
		}
	}
	if !ready || k.begin.GetRank() != 0 {
		return
	}
	j, step, stop, first := w.jobs[k.begin.GetJob().GetId()], int64(0), k.begin.GetSaveOnly(), !k.healed
	for _, peer := range group {
		step, stop = max(step, peer.step), stop || peer.stop
	}
	if step == 0 {
		step = j.disk
	}
	stepping := !k.begin.GetSaveOnly() && step < j.steps
	if stepping {
		step, j.taken = step+1, j.taken+1
	}
	if (stop || step%4 == 0 || step == j.steps) && step > 0 {
		k.unsaved = append(k.unsaved, step)
	}
	for _, peer := range group {
		if peer.step, peer.healed = step, true; stepping && first {
			peer.send(&proto.WorkerMessage{
				Message: &proto.WorkerMessage_FirstStep{FirstStep: &proto.GroupStarted{Generation: k.generation}},
			})
		}
		if stepping {
			peer.send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Report{Report: &proto.Report{Commit: step}}})
		}
		switch {
		case step == 0:
			peer.finish(proto.Outcome_OUTCOME_CANCELED)
		case stop:
			peer.finish(proto.Outcome_OUTCOME_STOPPED)
		case step == j.steps:
			peer.finish(proto.Outcome_OUTCOME_FINISHED)
		}
	}
}

// supervise moves one copy of a command on, which needs no other.
func (w *world) supervise(k *simWorker) {
	switch j := w.jobs[k.begin.GetJob().GetId()]; {
	case !k.healed:
		k.healed, k.step = true, 0
		k.send(&proto.WorkerMessage{
			Message: &proto.WorkerMessage_FirstStep{FirstStep: &proto.GroupStarted{Generation: k.generation}},
		})
	case k.stop:
		k.finish(proto.Outcome_OUTCOME_STOPPED)
	case w.chance(0.002):
		k.finish(proto.Outcome_OUTCOME_BROKEN)
	case k.step == j.steps:
		j.succeeded[[2]uint64{k.generation, uint64(k.begin.GetRank())}] = true
		k.finish(proto.Outcome_OUTCOME_FINISHED)
	default:
		k.step++
	}
}

func (w *world) publish(k *simWorker) {
	w.commit()
	by, err := w.core.BeginPublish(k.id, k.generation)
	if err != nil {
		k.unsaved, k.training, k.end = nil, false, &proto.End{
			Generation: k.generation, Outcome: proto.Outcome_OUTCOME_FAILED, Error: "may not publish",
		}
		return
	}
	j, step, generation := w.jobs[by.Job], k.unsaved[0], k.generation
	k.publishing = true
	w.shell = append(w.shell, func() {
		if generation < j.newest || step < j.disk || j.end != nil {
			w.t.Fatalf(
				"generation %d published step %d, after generation %d began, step %d was published, or the job ended",
				generation, step, j.newest, j.disk)
		}
		j.disk, k.unsaved, k.publishing = step, k.unsaved[1:], false
		w.core.EndPublish(by.Job, &proto.Published{Step: step, Path: fmt.Sprint(step)}, false)
	})
}

// commit stores the core's work, checks it, and carries it out.
func (w *world) commit() {
	c := w.core
	changes := c.Take()
	w.disk.store(w.t, changes)
	for _, a := range changes.Actions {
		switch n, k := w.byID[a.Node], w.workers[a.Worker]; {
		case a.Open != nil:
			w.shell = append(w.shell, func() { c.FolderOpened(a.Job, "", nil) })
		case a.Close != nil:
			w.shell = append(w.shell, func() { c.FolderClosed(a.Job, FolderSummary{}) })
		case a.Event != nil:
			w.checkEvent(w.jobs[a.Job], a.Event)
		case a.Disconnect:
			if !c.Attached(a.Node) {
				w.breakNode(n)
			}
		case n != nil && n.open:
			n.down = append(n.down, a.ToNode)
		case k != nil && k.open:
			k.down = append(k.down, a.ToWorker)
		}
		if a.ToWorker.GetBegin() != nil && a.ToWorker.GetBegin().GetSeat() == nil {
			w.checkGroup(a.ToWorker.GetGeneration(), a.ToWorker.GetBegin())
		}
	}
	for _, n := range c.nodes {
		held := int64(0)
		for _, p := range n.workers {
			if p.State != released {
				held += p.job.demand["CPU"]
			}
		}
		if held != n.used["CPU"] || held > n.total["CPU"] || n.gone() && len(n.workers) > 0 {
			w.t.Fatalf("node %s, which is %v, holds %d, and counts %v of %v", n.id, n.State, held, n.used, n.total)
		}
	}
}

func (w *world) checkEvent(j *simJob, e *proto.JobEvent) {
	if e.GetProgress() != nil {
		return
	}
	if j.events++; e.GetNumber() != j.events || j.end != nil ||
		e.GetReport() != nil && e.GetReport().GetCommit() <= j.report {
		w.t.Fatalf("%v came as event %d, after report %d and the end %v", e, j.events, j.report, j.end)
	}
	j.report, j.end = max(j.report, e.GetReport().GetCommit()), e.GetEnd()
}

func (w *world) checkGroup(generation uint64, begin *proto.Begin) {
	j, peers := w.jobs[begin.GetJob().GetId()], begin.GetPeers()
	if known := j.groups[generation]; known != nil {
		if !slices.Equal(known, peers) {
			w.t.Fatalf("generation %d is both %v and %v", generation, known, peers)
		}
		return
	}
	j.groups[generation] = peers
	var hosts []string
	for _, address := range peers {
		id, _ := strconv.ParseUint(address, 10, 64)
		if p := w.core.workers[id]; p != nil {
			hosts = append(hosts, p.node.Info.GetHost())
		}
	}
	hosts = slices.Compact(hosts)
	if size := int32(len(peers)); size > j.spec.GetWorkers() || size < j.spec.GetMinWorkers() && !begin.GetSaveOnly() ||
		len(slices.Compact(slices.Sorted(slices.Values(hosts)))) != len(hosts) {
		w.t.Fatalf("a group of %v on the hosts %v is not one of %v", peers, hosts, j.spec)
	}
}
