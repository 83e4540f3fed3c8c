package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// Config describes a cluster.
type Config struct {
	// Persistent is set for a head that outlives its jobs, whose workers may be on any machine.
	Persistent bool
	Provider   Provider
	Tenants    map[string]Tenant // by id
	// LastID is the number after which the ids of new workers, and the orders of new jobs, begin.
	LastID uint64
}

// A Core is the state of one cluster. It is not safe for concurrent use.
type Core struct {
	persistent bool
	tenants    map[string]Tenant

	provider          Provider
	providerFault     string // why the provider last failed to add a node
	providerShortfall string // how its nodes fall short of what it declares

	now     int64         // in Unix milliseconds; it is only recorded, and no timeout depends on it
	uptime  time.Duration // counted in ticks
	closing bool          // the cluster is stopping

	nodes   map[string]*node
	pool    map[string]bool // the names in the gossip pool
	jobs    map[string]*job // the live ones
	workers map[uint64]*worker
	lastID  uint64

	pass  pass
	index jobIndex
	held  map[string]amounts // the resources in use, for each tenant that has a quota

	usage map[string]*proto.Usage // by tenant; each is replaced, never modified

	ended     []*job // the oldest first
	endedByID map[string]*job
	unfetched usage // of the ended jobs with results that nobody has fetched

	changed    map[string]*job // the jobs for Advance to look at
	reschedule bool            // Advance must run the scheduler
	pending    pendingChanges
}

const (
	claiming = proto.Phase_PHASE_CLAIMING
	queued   = proto.Phase_PHASE_QUEUED
	forming  = proto.Phase_PHASE_FORMING
	running  = proto.Phase_PHASE_RUNNING
	ending   = proto.Phase_PHASE_ENDING
	ended    = proto.Phase_PHASE_ENDED

	starting = proto.WorkerState_WORKER_STATE_STARTING
	idle     = proto.WorkerState_WORKER_STATE_IDLE
	busy     = proto.WorkerState_WORKER_STATE_BUSY
	released = proto.WorkerState_WORKER_STATE_RELEASED

	alive    = proto.NodeState_NODE_STATE_ALIVE
	draining = proto.NodeState_NODE_STATE_DRAINING
	left     = proto.NodeState_NODE_STATE_LEFT
	dead     = proto.NodeState_NODE_STATE_DEAD
)

// A job is a live or ended job. Only its record and its spec survive a restart.
type job struct {
	*proto.JobRecord
	id        string
	spec      *proto.JobSpec
	specBytes int
	demand    amounts   // of one worker
	workers   []*worker // those that have not exited, by rank
	began     []*worker // those that began its latest generation, lost ones too, until that is announced

	parent   *job // the live command that submitted it
	children []*job
	queue    *jobQueue // nil unless it is queued

	opening, closing bool // the caller has been asked to open, or close, its folder
	publishing       int  // the number of checkpoints that are being published
	followers        int  // the number of attached clients

	wait    waitKind
	why     string   // explains the wait
	noted   waitKind // the last kind of wait that the client was told of
	steady  bool     // all ranks have been training since the last check for stragglers
	faulted bool     // its last generation ended in a failure

	splits      []*proto.Split // step times by rank; each is replaced, never modified
	splitsOf    uint64         // the generation that they are from
	splitsShown time.Duration  // the uptime when an event last carried them

	// How long it has been in its phase, waiting, pausing, stopping, and with no client.
	inPhase, waitFor, pauseFor, stopFor, withoutClient time.Duration
}

// A worker is one worker process. Only its record survives a restart.
type worker struct {
	*proto.WorkerRecord
	job       *job
	node      *node
	connected bool
	dropped   rules.Dropped

	silent          time.Duration    // since its last message
	beat            *proto.Heartbeat // its last
	waited          time.Duration    // in its current collective
	sinceCollective time.Duration    // since it was last in one
	waitedBefore    int64            // milliseconds in all collectives, as of the last check for stragglers
	reportedSlow    bool
}

// A node is one machine's agent. Only its record survives a restart.
type node struct {
	*proto.NodeRecord
	id          string
	total, used amounts
	workers     map[uint64]*worker

	// successor asked for this node's name while this one was unreachable, so it is probably the same machine after a
	// restart. It takes over the name if this node is marked dead.
	successor *node

	gossipName string
	attached   bool // it has a stream
	admitted   bool // it has been in the gossip pool since it attached
	closed     bool // its stream was seen to close
	retiring   bool // it is the head's node, and drains only because the head is exiting
	suspected  bool // the gossip pool had it, and has declared it failed

	silent, sinceClosed, idleFor time.Duration
}

// New returns a core with no nodes and no jobs.
func New(cfg Config) *Core {
	return &Core{
		persistent: cfg.Persistent,
		provider:   cfg.Provider,
		tenants:    cfg.Tenants,
		lastID:     cfg.LastID,
		nodes:      map[string]*node{},
		jobs:       map[string]*job{},
		workers:    map[uint64]*worker{},
		pass:       pass{tooLong: map[*job]int64{}},
		index:      newJobIndex(),
		held:       map[string]amounts{},
		usage:      map[string]*proto.Usage{},
		endedByID:  map[string]*job{},
		changed:    map[string]*job{},
	}
}

// SetTime sets the time, in Unix milliseconds, that the following events are recorded with.
func (c *Core) SetTime(unixMs int64) { c.now = unixMs }

func (c *Core) nextID() uint64 {
	c.lastID++
	return c.lastID
}

// byKey returns a map's values sorted by key, so that decisions are deterministic.
func byKey[K cmp.Ordered, T any](m map[K]T) []T {
	values := make([]T, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func byOrder(jobs map[string]*job) []*job {
	return slices.SortedFunc(maps.Values(jobs), func(a, b *job) int { return cmp.Compare(a.Order, b.Order) })
}
