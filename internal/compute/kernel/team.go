package kernel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Team is a thread pool. It runs kernels on a fixed number of threads, of which the caller's is one,
// and owns their scratch memory. One goroutine may use it at a time. It does not
// allocate, except when it is asked for more scratch memory than before.
type Team struct {
	wake    []chan struct{} // one for each helper goroutine
	done    chan struct{}   // signalled by a helper that finishes a job's last part
	helpers sync.WaitGroup
	// patience is how long an idle thread polls before it sleeps: not at all if
	// that would keep another of the team from running.
	patience time.Duration

	// Threads claim the parts of a job one at a time, so the caller never waits
	// for a helper that has not been given a core.
	job        job
	unclaimed  atomic.Int32
	unfinished atomic.Int32

	// Jobs live here so that starting one does not allocate.
	product productJob
	matVec  matVecJob
	split   splitJob
	adam    adamTask
	sgd     sgdTask
	norm    normTask
	each    eachJob
	finish  finishJob

	room []float32
}

// A job is work in independent parts. The caller's thread is number 0.
type job interface {
	run(part, thread int)
}

// maxPatience covers the usual gap between two kernels of a step, and is about
// what it costs to wake a sleeping thread.
const maxPatience = 50 * time.Microsecond

// NewTeam returns a team of the given number of threads, at least one. It starts
// a goroutine for each but the first; Close stops them.
func NewTeam(threads int) *Team {
	t := &Team{done: make(chan struct{}, 1)}
	if threads <= runtime.GOMAXPROCS(0) {
		t.patience = maxPatience
	}
	for range max(threads, 1) {
		t.product.scratch = append(t.product.scratch, newScratch())
	}
	for thread := 1; thread < threads; thread++ {
		wake := make(chan struct{}, 1)
		t.wake = append(t.wake, wake)
		t.helpers.Go(func() {
			for t.await(wake) {
				if t.work(thread) {
					t.done <- struct{}{}
				}
			}
		})
	}
	return t
}

// Threads returns the number of threads in the team.
func (t *Team) Threads() int { return len(t.wake) + 1 }

// Close stops the team's goroutines and waits for them. From then on the team
// has one thread.
func (t *Team) Close() {
	for _, wake := range t.wake {
		close(wake)
	}
	t.wake = nil
	t.helpers.Wait()
}

// Task is work on the items lo to hi-1 of a range.
type Task interface {
	Run(lo, hi int)
}

// Split runs task over the items 0 to n-1, in disjoint ranges that may run
// concurrently, and returns when all are done. Every range starts at a multiple
// of grain, which should be the least work worth a thread: about 10 µs. The task
// must not use the team. Pass a pointer to a long-lived value to avoid allocating.
func (t *Team) Split(n, grain int, task Task) {
	if n <= 0 {
		return
	}
	grain = max(grain, 1)
	parts := min(n/grain, 4*t.Threads())
	if parts < 2 || t.Threads() == 1 {
		task.Run(0, n)
		return
	}
	size := ceilDiv(n, parts*grain) * grain
	t.split = splitJob{task, n, size}
	t.run(&t.split, ceilDiv(n, size))
	t.split.task = nil
}

type splitJob struct {
	task    Task
	n, size int
}

func (s *splitJob) run(part, _ int) {
	s.task.Run(part*s.size, min((part+1)*s.size, s.n))
}

// run returns when all the parts of j, at least one, are done.
func (t *Team) run(j job, parts int) {
	t.job = j
	t.unfinished.Store(int32(parts))
	t.unclaimed.Store(int32(parts))
	for _, wake := range t.wake[:min(len(t.wake), parts-1)] {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	if !t.work(0) {
		t.await(t.done)
	}
}

// work runs parts until none is left, and reports whether it finished the job.
func (t *Team) work(thread int) bool {
	for {
		left := t.unclaimed.Load()
		if left == 0 {
			return false
		}
		if !t.unclaimed.CompareAndSwap(left, left-1) {
			continue
		}
		// Only a claim makes t.job safe to read: the job cannot end without us.
		t.job.run(int(left-1), thread)
		if t.unfinished.Add(-1) == 0 {
			return true
		}
	}
}

// await receives from c, and reports whether it is still open.
func (t *Team) await(c chan struct{}) bool {
	for start := time.Now(); time.Since(start) < t.patience; {
		if len(c) > 0 {
			break
		}
	}
	_, open := <-c
	return open
}
