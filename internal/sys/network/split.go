package network

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	tlsHandshake = 0x16 // the first byte of a TLS connection
	// helloTimeout is how long a client may take to send its first bytes.
	helloTimeout = 10 * time.Second
	acceptPause  = 50 * time.Millisecond
)

// Split multiplexes one port by the TLS ClientHello. Connections that isRPC accepts go to rpc. All others go to web:
// they may speak TLS or not, and may stop reading for as long as they like. In TLS they get HTTP/1, unless they offer
// only HTTP/2, as gRPC clients do. Split stops listening when ctx ends, and wait returns after that.
func Split(
	ctx context.Context, listener net.Listener, isRPC func(*tls.ClientHelloInfo) bool, webTLS *tls.Config,
) (rpc, web net.Listener, wait func()) {
	listeners := map[bool]*subListener{true: newSubListener(listener), false: newSubListener(listener)}
	var busy sync.WaitGroup
	sort := func(conn net.Conn) {
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		_ = conn.SetReadDeadline(time.Now().Add(helloTimeout))
		read, hello, err := peek(conn)
		if stop() && err == nil && conn.SetReadDeadline(time.Time{}) == nil {
			toRPC, sorted := hello != nil && isRPC(hello), net.Conn(&peeked{conn, read})
			if !toRPC {
				if ClearUserTimeout(conn); hello != nil {
					sorted = tls.Server(sorted, withProtocol(webTLS, hello))
				}
			}
			select {
			case listeners[toRPC].conns <- sorted:
				return
			case <-listeners[toRPC].closed:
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
	return listeners[true], listeners[false], busy.Wait
}

// withProtocol returns config or, for a client that cannot speak HTTP/1, one like it that agrees to HTTP/2.
func withProtocol(config *tls.Config, offer *tls.ClientHelloInfo) *tls.Config {
	if !slices.Contains(offer.SupportedProtos, "h2") || slices.Contains(offer.SupportedProtos, "http/1.1") {
		return config
	}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (chosen *tls.Config, err error) {
		if config.GetConfigForClient != nil {
			if chosen, err = config.GetConfigForClient(hello); err != nil {
				return nil, err
			}
		}
		chosen = cmp.Or(chosen, config).Clone()
		chosen.NextProtos = []string{"h2"}
		return chosen, nil
	}}
}

// peek returns what it has read of a connection and, if that speaks TLS, its hello.
func peek(conn net.Conn) (read []byte, hello *tls.ClientHelloInfo, err error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil || first[0] != tlsHandshake {
		return first, nil, err
	}
	var record bytes.Buffer
	err = tls.Server(readOnlyConn{conn, io.TeeReader(&peeked{conn, first}, &record)}, &tls.Config{
		GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = h
			return nil, io.EOF // which ends the handshake
		},
	}).Handshake()
	if hello != nil {
		err = nil
	}
	return record.Bytes(), hello, err
}

// A readOnlyConn is a connection that discards what is written to it.
type readOnlyConn struct {
	net.Conn
	from io.Reader
}

func (e readOnlyConn) Read(b []byte) (int, error) { return e.from.Read(b) }
func (readOnlyConn) Write(b []byte) (int, error)  { return len(b), nil }

// A subListener is the listener for one kind of client.
type subListener struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newSubListener(whole net.Listener) *subListener {
	return &subListener{address: whole.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *subListener) Addr() net.Addr { return h.address }

func (h *subListener) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *subListener) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

// peeked is a connection that first replays what peek has read from it.
type peeked struct {
	net.Conn
	unread []byte
}

// CloseWrite lets an HTTP server's refusal arrive before the connection is reset.
func (p *peeked) CloseWrite() error {
	if tcp, ok := p.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

// Quiet reports whether nothing has come on a connection since it was last read: no data, and no word that it is closed
// or cut. It does not wait.
func Quiet(conn net.Conn) bool {
	if p, ok := conn.(*peeked); ok {
		conn = p.Conn
	}
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return true
	}
	raw, err := tcp.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, _, err = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		})
	}
	return errors.Is(err, syscall.EAGAIN)
}

func (p *peeked) Read(b []byte) (int, error) {
	if len(p.unread) == 0 {
		return p.Conn.Read(b)
	}
	n := copy(b, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}
