package data

import "golang.org/x/sys/unix"

func adviseHugePages(values []float32) {
	_ = unix.Madvise(bytesOf(values), unix.MADV_HUGEPAGE) // refusal only costs speed
}
