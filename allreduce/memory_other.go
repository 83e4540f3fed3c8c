//go:build !linux

package allreduce

import (
	"errors"
	"sync/atomic"
)

// Only Linux shares memory. Elsewhere no segment can be had, so every link is gRPC.

type mailbox struct{ name, secret string }

func openMailbox() (*mailbox, error)             { return nil, errors.ErrUnsupported }
func (*mailbox) collect() (*segment, error)      { return nil, errors.ErrUnsupported }
func (*mailbox) close()                          {}
func offerSegment(_, _ string) (*segment, error) { return nil, errors.ErrUnsupported }
func (*segment) unmap()                          {}
func futexWait(*atomic.Uint32, uint32)           {}
func futexWake(*atomic.Uint32)                   {}
