package sysmem

import (
	"io/fs"
	"os"
	"path"
	"strconv"
)

// Exceeds returns the bytes that some processes hold, if that is more than a limit, and otherwise 0. Memory that is
// shared counts in equal parts, and that of files not at all. Outside Linux it finds none.
func Exceeds(limit int64, pids []int) int64 {
	root := os.DirFS("/")
	// The exact measure walks the page tables, so a cheap upper bound comes first.
	if held(root, pids, "status", "RssAnon:", "RssShmem:") <= limit {
		return 0
	} else if used := held(root, pids, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:"); used > limit {
		return used
	}
	return 0
}

func held(root fs.FS, pids []int, file string, keys ...string) (bytes int64) {
	for _, pid := range pids {
		for _, key := range keys {
			kib, _ := readValue(root, path.Join("proc", strconv.Itoa(pid), file), key)
			bytes += kib << 10
		}
	}
	return bytes
}
