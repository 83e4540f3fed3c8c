package endpoint

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// A Stream is a request that is answered in pieces. It has a runner to itself, so a replica that generates has a runner
// for each place in its batch.
type Stream struct {
	Request []byte
	// Emit takes each piece, one at a time.
	Emit func(piece []byte)
	// Restart is called when the replica is lost. It reports whether the pieces may begin again, on another.
	Restart func() bool
}

// A Streamer is a [Runner] that answers streams too.
type Streamer interface {
	// Stream returns an empty answer after the last piece, or a failure. It ends early if ctx does.
	Stream(ctx context.Context, request []byte, emit func(piece []byte)) (Answer, error)
}

// A StreamFunc answers a stream in this process. It is safe for concurrent use.
type StreamFunc func(ctx context.Context, request []byte, emit func(piece []byte)) error

// Stream implements Streamer.
func (f StreamFunc) Stream(ctx context.Context, request []byte, emit func([]byte)) (Answer, error) {
	if f == nil {
		return Failure(errors.New("the replica has no language model")), nil
	} else if err := f(ctx, request, emit); err != nil {
		return Failure(err), nil
	}
	return Answer{}, nil
}

// A Local is a runner in this process.
type Local struct {
	BatchFunc
	StreamFunc
}

// On a link, a stream's request and its pieces are frames of one item with the status continued. The replica ends with
// a frame of one other item. The head ends with an empty frame: after that one, or before it to cancel. So each side
// always reads the other's end, and the link can be used again.
const (
	continued = http.StatusContinue
	// heartbeat is how often a replica sends an empty piece, to show that a stream that waits is not lost.
	heartbeat = 10 * time.Second
)

func (l *link) sendOne(a Answer) error { return l.send(1, func(int) Answer { return a }) }

// Stream implements Streamer.
func (l *link) Stream(ctx context.Context, request []byte, emit func([]byte)) (Answer, error) {
	_ = l.raw.SetDeadline(time.Now().Add(batchTimeout))
	if err := l.sendOne(Answer{request, continued}); err != nil {
		return Answer{}, err
	}
	end := sync.OnceValue(func() error { return l.send(0, nil) })
	defer context.AfterFunc(ctx, func() { _ = end() })()
	for {
		switch items, err := l.receive(); {
		case err != nil:
			return Answer{}, err
		case len(items) != 1:
			return Answer{}, errFrame
		case items[0].Status != continued:
			return items[0], end()
		case len(items[0].Text) > 0:
			emit(items[0].Text)
		}
		_ = l.raw.SetDeadline(time.Now().Add(batchTimeout))
	}
}

// answerStream is the replica's side of [link.Stream].
func (l *link) answerStream(ctx context.Context, request []byte, answer StreamFunc) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var sending sync.Mutex
	send := func(a Answer) {
		sending.Lock()
		defer sending.Unlock()
		if l.sendOne(a) != nil {
			l.Close() // which the reader reports
		}
	}
	var reader, beater sync.WaitGroup
	reader.Go(func() {
		_, err = l.receive()
		cancel()
	})
	beater.Go(func() {
		for ticks := time.Tick(heartbeat); ; send(Answer{Status: continued}) {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	})
	last, _ := answer.Stream(ctx, request, func(piece []byte) { send(Answer{piece, continued}) })
	cancel()
	beater.Wait()
	send(last)
	reader.Wait()
	return err
}
