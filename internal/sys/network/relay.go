package network

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"time"
)

// Relay is a TCP proxy from loopback to a server, which lasts for the life of the process. It wraps plain connections
// in TLS. It returns its own address.
func Relay(server string, config *tls.Config) (string, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(Loopback, "0"))
	if err != nil {
		return "", err
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				go relay(conn, server, config)
			} else { // out of file descriptors, most likely
				time.Sleep(acceptPause)
			}
		}
	}()
	return listener.Addr().String(), nil
}

func relay(client net.Conn, server string, config *tls.Config) {
	defer func() { _ = client.Close() }()
	_ = client.SetReadDeadline(time.Now().Add(helloTimeout))
	read, hello, err := peek(client)
	if err != nil || client.SetReadDeadline(time.Time{}) != nil {
		return
	}
	raw, err := Dial(context.Background(), server)
	if err != nil {
		return
	}
	upstream := raw
	if hello == nil {
		upstream = tls.Client(raw, config)
	}
	go func() {
		defer func() { _ = raw.Close() }()
		_, _ = io.Copy(upstream, &peeked{client, read})
	}()
	_, _ = io.Copy(client, upstream)
}
