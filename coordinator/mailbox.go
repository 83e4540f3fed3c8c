package coordinator

import (
	"context"
	"sync"
)

// A mailbox queues messages for one stream, so that a slow reader never holds up the coordinator.
type mailbox[T any] struct {
	mu    sync.Mutex
	queue []T
	wake  chan struct{}
}

func newMailbox[T any]() *mailbox[T] { return &mailbox[T]{wake: make(chan struct{}, 1)} }

// put queues a message. A nil mailbox, whose reader has gone, drops it.
func (m *mailbox[T]) put(message T) {
	if m == nil {
		return
	}
	m.mu.Lock()
	m.queue = append(m.queue, message)
	m.mu.Unlock()
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mailbox[T]) backlog() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.queue)
}

// deliver hands the messages to send in order, until send fails or ctx ends.
func (m *mailbox[T]) deliver(ctx context.Context, send func(T) error) error {
	for {
		select {
		case <-m.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
		m.mu.Lock()
		queue := m.queue
		m.queue = nil
		m.mu.Unlock()
		for _, message := range queue {
			if err := send(message); err != nil {
				return err
			}
		}
	}
}
