package storage

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	maxTries     = 7                      // in a row, with no progress
	firstBackoff = 100 * time.Millisecond // it doubles with each try
	retryLimit   = 30 * time.Second       // after the first failure, no try begins later than this
	stallLimit   = 20 * time.Second       // for an answer, or for the next bytes of one
)

var errStalled = errors.New("the connection stalled")

// failures counts the tries that have failed since the last progress.
type failures struct {
	count int
	since time.Time
}

// wait records a failed try. It returns nil when it is time for another, or else the error to report.
func (f *failures) wait(ctx context.Context, l location, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if final := l.verdict(err); final != nil {
		return final
	}
	if f.count++; f.count == 1 {
		f.since = time.Now()
	}
	if f.count == maxTries || time.Since(f.since) > retryLimit {
		return fmt.Errorf("%w: %d tries failed, the last with: %s; check the network and the endpoint, and run again", ErrUnavailable, f.count, scrub(err))
	}
	backoff := firstBackoff << (f.count - 1)
	select {
	case <-time.After(backoff/2 + rand.N(backoff/2)): // so that workers do not come back in step
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A watchdog ends the context of one request when its timer runs out.
type watchdog struct {
	*time.Timer
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func watch(ctx context.Context, limit time.Duration) *watchdog {
	w := new(watchdog)
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.Timer = time.AfterFunc(limit, func() { w.cancel(errStalled) })
	return w
}

// end ends the request, and returns its error, which is errStalled if the watchdog caused it.
func (w *watchdog) end(err error) error {
	w.Stop()
	w.cancel(nil)
	if err != nil && errors.Is(context.Cause(w.ctx), errStalled) {
		return errStalled
	}
	return err
}

// retry makes a short request until it succeeds, is refused, or has failed too often.
func (l location) retry(ctx context.Context, request func(context.Context) error) error {
	return l.retryWatched(ctx, stallLimit, func(w *watchdog) error { return request(w.ctx) })
}

func (l location) retryWatched(ctx context.Context, limit time.Duration, request func(*watchdog) error) error {
	var failed failures
	for {
		w := watch(ctx, limit)
		err := w.end(request(w))
		if err == nil {
			return nil
		}
		if err := failed.wait(ctx, l, err); err != nil {
			return err
		}
	}
}
