//go:build !linux

package network

import "syscall"

func limitSilence(_, _ string, _ syscall.RawConn) error { return nil }
