package endpoint

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxBatchRows limits a batch of several requests. One request is never split.
	maxBatchRows = 256
	// queueTimeout is how long a request may queue.
	queueTimeout = 30 * time.Second
	// maxTries limits how often a request is sent to a replica that is then lost.
	maxTries = 4
)

// An Answer is a stage's result for one row: JSON, or an error's text with an HTTP status.
type Answer struct {
	Text   []byte
	Status int
}

// A Runner answers one batch at a time. After an error it is closed, along with the others of its replica.
type Runner interface {
	Run(rows [][]byte) ([]Answer, error)
	// Lost reports whether an idle runner is known to be dead.
	Lost() bool
	Close()
}

// A StatusError is an error with its HTTP status.
type StatusError struct {
	Status  int
	Message string
}

func (r *StatusError) Error() string { return r.Message }

func statusErrorf(status int, format string, args ...any) error {
	return &StatusError{status, fmt.Sprintf(format, args...)}
}

// A Pool is the replicas of one stage, and their request queue. A request that finds an idle runner runs at once, on
// its own goroutine. A runner that becomes free takes the queued requests as one batch.
type Pool struct {
	limit   int    // of the queue
	onEmpty func() // called when a request finds no replica
	// ScaledToZero is set while the pool has no replicas only because it is idle.
	ScaledToZero atomic.Bool

	mu       sync.Mutex
	replicas []*replica
	queue    []*call
	inFlight int
	turn     int // counts the calls of take
	arrived  int64
	closed   bool
}

type replica struct {
	id       string
	idle     []Runner
	runners  int
	inFlight int
	gone     bool
}

type call struct {
	ctx     context.Context
	rows    [][]byte
	stream  *Stream // in place of rows; it has one answer
	answers []Answer
	err     error
	tries   int
	done    chan struct{}
}

// NewPool returns an empty pool whose queue holds limit requests. onEmpty may be nil, and must not block.
func NewPool(limit int, onEmpty func()) *Pool { return &Pool{limit: limit, onEmpty: onEmpty} }

// Add gives a runner to a replica, which may be new.
func (p *Pool) Add(id string, runner Runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.replicas, func(r *replica) bool { return r.id == id && !r.gone })
	if i < 0 {
		i, p.replicas = len(p.replicas), append(p.replicas, &replica{id: id, gone: p.closed})
	}
	p.replicas[i].runners++
	p.release(p.replicas[i], runner)
}

// Remove gives a replica no more requests. It finishes those that it has.
func (p *Pool) Remove(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range slices.Clone(p.replicas) {
		if r.id == id {
			p.drop(r)
		}
	}
}

// Prune removes the replicas that have been lost while idle.
func (p *Pool) Prune() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prune()
}

func (p *Pool) prune() {
	for _, r := range slices.Clone(p.replicas) {
		if slices.ContainsFunc(r.idle, Runner.Lost) {
			p.drop(r)
		}
	}
}

// drop closes a replica's idle runners. The replica stays listed until its last request is done.
func (p *Pool) drop(r *replica) {
	for _, runner := range r.idle {
		runner.Close()
	}
	if r.gone, r.runners, r.idle = true, r.runners-len(r.idle), nil; r.runners == 0 {
		p.replicas = slices.DeleteFunc(p.replicas, func(other *replica) bool { return other == r })
	}
}

// Close refuses what is queued, and all that comes later.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, r := range slices.Clone(p.replicas) {
		p.drop(r)
	}
	for _, c := range p.queue {
		p.finish(c, errClosed)
	}
	p.queue = nil
}

var errClosed = statusErrorf(http.StatusServiceUnavailable, "the model is no longer served")

// A Load is a snapshot of a pool. InFlight includes the queued requests.
type Load struct {
	InFlight, Queued int
	Arrived          int64 // ever
	// Ready has the replicas that take requests, and Busy the number that each replica has.
	Ready map[string]bool
	Busy  map[string]int
}

// Load returns a snapshot.
func (p *Pool) Load() Load {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := Load{p.inFlight, len(p.queue), p.arrived, map[string]bool{}, map[string]int{}}
	for _, r := range p.replicas {
		if l.Busy[r.id] += r.inFlight; !r.gone {
			l.Ready[r.id] = true
		}
	}
	return l
}

// Do returns an answer for each row.
func (p *Pool) Do(ctx context.Context, rows [][]byte) ([]Answer, error) {
	return p.do(&call{ctx: ctx, rows: rows})
}

// Stream returns after the stream's last piece. The pool's runners must be [Streamer]s.
func (p *Pool) Stream(ctx context.Context, s *Stream) error {
	answers, err := p.do(&call{ctx: ctx, stream: s})
	if err == nil && answers[0].Status != 0 {
		return statusErrorf(answers[0].Status, "%s", answers[0].Text)
	}
	return err
}

func (p *Pool) do(c *call) ([]Answer, error) {
	c.done = make(chan struct{})
	p.mu.Lock()
	p.arrived++
	switch r, runner := p.take(); {
	case r != nil:
		p.inFlight++
		r.inFlight++
		p.mu.Unlock()
		p.run(r, runner, []*call{c})
	case p.closed:
		p.mu.Unlock()
		return nil, errClosed
	case len(p.queue) >= p.limit:
		p.mu.Unlock()
		return nil, statusErrorf(http.StatusServiceUnavailable,
			"the queue is full, with %d requests; try again, or add replicas", p.limit)
	default:
		p.inFlight++
		if p.queue = append(p.queue, c); len(p.replicas) == 0 && p.onEmpty != nil {
			p.onEmpty()
		}
		p.mu.Unlock()
	}
	select {
	case <-c.done:
	default:
		p.await(c)
	}
	return c.answers, c.err
}

// await times out only a call that is still queued. A running call has its runner's timeout.
func (p *Pool) await(c *call) {
	timer := time.NewTimer(queueTimeout)
	defer timer.Stop()
	for gone := c.ctx.Done(); ; timer.Reset(time.Second) {
		select {
		case <-c.done:
			return
		case <-gone:
			gone = nil
		case <-timer.C:
		}
		p.mu.Lock()
		if i := slices.Index(p.queue, c); i >= 0 {
			p.queue = slices.Delete(p.queue, i, i+1)
			p.finish(c, statusErrorf(http.StatusServiceUnavailable, "no replica took the request within %v",
				queueTimeout))
		}
		p.mu.Unlock()
	}
}

// take returns an idle runner of the replica with the fewest requests. Ties go round-robin.
func (p *Pool) take() (least *replica, runner Runner) {
	p.turn++
	for i := range p.replicas {
		if r := p.replicas[(p.turn+i)%len(p.replicas)]; len(r.idle) > 0 &&
			(least == nil || r.inFlight < least.inFlight) {
			least = r
		}
	}
	if least != nil {
		last := len(least.idle) - 1
		runner, least.idle = least.idle[last], least.idle[:last]
	}
	return least, runner
}

func (p *Pool) release(r *replica, runner Runner) {
	if r.idle = append(r.idle, runner); r.gone {
		p.drop(r)
	}
	for len(p.queue) > 0 {
		r, runner := p.take()
		if r == nil {
			return
		}
		n := 1
		for rows := len(p.queue[0].rows); n < len(p.queue) && !p.queue[0].alone() && !p.queue[n].alone(); n++ {
			if rows += len(p.queue[n].rows); rows > maxBatchRows {
				break
			}
		}
		batch := slices.Clone(p.queue[:n])
		p.queue = slices.Delete(p.queue, 0, n)
		r.inFlight += n
		go p.run(r, runner, batch) // whose callers wait for it
	}
}

// alone reports whether a call joins no batch. A retried one may be what killed its replica.
func (c *call) alone() bool { return c.tries > 0 || c.stream != nil }

func runBatch(runner Runner, batch []*call) ([]Answer, error) {
	if c := batch[0]; c.stream != nil {
		last, err := runner.(Streamer).Stream(c.ctx, c.stream.Request, c.stream.Emit)
		return []Answer{last}, err
	}
	rows := slices.Clip(batch[0].rows)
	for _, c := range batch[1:] {
		rows = append(rows, c.rows...)
	}
	return runner.Run(rows)
}

func (p *Pool) run(r *replica, runner Runner, batch []*call) {
	answers, err := runBatch(runner, batch)
	p.mu.Lock()
	defer p.mu.Unlock()
	r.inFlight -= len(batch)
	if err != nil {
		r.gone = true
		p.prune() // or each replica of a lost node would cost the requests a try
	}
	var again []*call
	for _, c := range batch {
		switch c.tries++; {
		case err == nil && c.stream != nil:
			c.answers = answers
			p.finish(c, nil)
		case err == nil:
			c.answers, answers = answers[:len(c.rows)], answers[len(c.rows):]
			p.finish(c, nil)
		case p.closed:
			p.finish(c, errClosed)
		case c.stream != nil && (c.ctx.Err() != nil || !c.stream.Restart()):
			p.finish(c, statusErrorf(http.StatusInternalServerError, "the replica was lost in mid-answer: %v", err))
		case c.tries == maxTries:
			p.finish(c, statusErrorf(http.StatusInternalServerError,
				"%d replicas were lost while they had this request; the last: %v", maxTries, err))
		default:
			again = append(again, c)
		}
	}
	if again != nil {
		p.queue = append(again, p.queue...)
	}
	p.release(r, runner)
}

func (p *Pool) finish(c *call, err error) {
	p.inFlight--
	c.err = err
	close(c.done)
}
