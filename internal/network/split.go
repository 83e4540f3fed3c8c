package network

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	tlsHandshake = 0x16 // the first byte of a TLS connection
	// firstByteLimit is how long a caller may say nothing.
	firstByteLimit = 10 * time.Second
	acceptPause    = 50 * time.Millisecond
)

// Split shares one port between callers that speak TLS and those that do not. It stops listening
// when ctx ends, and wait returns after that.
func Split(ctx context.Context, listener net.Listener) (secure, plain net.Listener, wait func()) {
	halves := map[bool]*half{true: newHalf(listener), false: newHalf(listener)}
	var busy sync.WaitGroup
	sort := func(conn net.Conn) {
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		first := make([]byte, 1)
		_ = conn.SetReadDeadline(time.Now().Add(firstByteLimit))
		_, err := io.ReadFull(conn, first)
		if stop() && err == nil && conn.SetReadDeadline(time.Time{}) == nil {
			h := halves[first[0] == tlsHandshake]
			select {
			case h.conns <- &peeked{conn, first}:
				return
			case <-h.closed:
			case <-ctx.Done():
			}
		}
		_ = conn.Close()
	}
	busy.Go(func() {
		<-ctx.Done()
		_ = listener.Close()
	})
	busy.Go(func() {
		for {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // out of file descriptors, most likely
				time.Sleep(acceptPause)
			default:
				busy.Go(func() { sort(conn) })
			}
		}
	})
	return halves[true], halves[false], busy.Wait
}

// A half is a listener for one kind of caller.
type half struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newHalf(whole net.Listener) *half {
	return &half{address: whole.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *half) Addr() net.Addr { return h.address }

func (h *half) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *half) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

// peeked gives back what was read from a connection.
type peeked struct {
	net.Conn
	unread []byte
}

func (p *peeked) Read(b []byte) (int, error) {
	if len(p.unread) == 0 {
		return p.Conn.Read(b)
	}
	n := copy(b, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}
