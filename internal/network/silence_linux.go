package network

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitSilence bounds the wait for data to be acknowledged, during which no keepalives are sent. A
// listener hands the setting on to its connections.
func limitSilence(_, _ string, conn syscall.RawConn) error {
	var err error
	controlErr := conn.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(CutLimit.Milliseconds()))
	})
	if errors.Is(err, unix.ENOPROTOOPT) { // in some sandboxes; heartbeats still notice
		err = nil
	}
	return errors.Join(controlErr, err)
}
