package runlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/gyre/gyre/internal/storage"
	"github.com/gyre/gyre/proto"
)

const (
	// flushEvery is the longest that an event waits to reach the files.
	flushEvery = 250 * time.Millisecond
	// maxBacklog bounds the events that wait for a slow disk.
	maxBacklog = 200_000
	// closeLimit bounds the wait for a disk or a bucket at the end.
	closeLimit = 15 * time.Second
)

// Config describes a recorder.
type Config struct {
	// Dir is the run's folder, on a disk or in a bucket.
	Dir string
	// Again stands for the job's first event, if an earlier recorder had that.
	Again *proto.Accepted
	// Output keeps the workers' lines too.
	Output bool
	// Sparing writes nothing for a job that only starts and ends. Otherwise the files appear with its first step.
	Sparing bool
	// Notify hears, on the recorder's goroutine, why the record is not whole.
	Notify func(string)
}

// A Recorder writes a job's events to a record, in the background: neither a slow disk nor a full one holds up or fails the job.
// A nil Recorder does nothing.
type Recorder struct {
	cancel        context.CancelFunc
	wake, closing chan struct{}
	done          chan struct{}

	mu      sync.Mutex
	queue   []*proto.JobEvent
	dropped bool
}

// Record starts a recorder, which the caller must close once.
func Record(cfg Config) *Recorder {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Recorder{cancel: cancel, wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{})}
	go r.run(ctx, cfg)
	return r
}

// Add queues an event, which must not change afterwards.
func (r *Recorder) Add(e *proto.JobEvent) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) >= maxBacklog && e.GetEnd() == nil {
		r.dropped = true
	} else if r.queue = append(r.queue, e); len(r.queue) == 1 {
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

// Close returns once the queued events are written, or that has taken too long.
func (r *Recorder) Close() {
	if r == nil {
		return
	}
	defer r.cancel()
	close(r.closing)
	select {
	case <-r.done:
	case <-time.After(closeLimit):
	}
}

func (r *Recorder) run(ctx context.Context, cfg Config) {
	defer close(r.done)
	w, told := newWriter(cfg), false
	for last := false; !last; {
		select {
		case <-r.wake:
		case <-r.closing:
			last = true
		}
		r.mu.Lock()
		queue, dropped := r.queue, r.dropped
		r.queue = nil
		r.mu.Unlock()
		err := w.write(ctx, queue)
		if last {
			err = cmp.Or(err, w.close(ctx))
		}
		if dropped {
			err = cmp.Or(err, errors.New("it is too slow"))
		}
		if err != nil && !told {
			told = true
			cfg.Notify(strings.ToValidUTF8(fmt.Sprintf("some metrics are missing from %s: %v", storage.Bare(cfg.Dir), err), "?"))
		}
		if w.isOpen() {
			select {
			case <-time.After(flushEvery):
			case <-r.closing:
			}
		}
	}
}
