// Package sysmem says how much memory this process may use.
package sysmem

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
)

// Assumed stands for the memory of a system that does not tell it, as only Linux does.
const Assumed = 4 << 30

// Free returns the bytes that Linux and the process's control groups can still give, counting
// cached files as free. On other systems it returns otherwise.
func Free(otherwise int64) int64 {
	free, _ := measure(os.DirFS("/"), otherwise)
	return free
}

// Total returns the bytes that they could give if nothing were in use.
func Total() int64 {
	_, total := measure(os.DirFS("/"), Assumed)
	return total
}

func measure(root fs.FS, otherwise int64) (free, total int64) {
	free, total = otherwise, otherwise
	if kib, ok := readValue(root, "proc/meminfo", "MemAvailable:"); ok {
		free = kib << 10
	}
	if kib, ok := readValue(root, "proc/meminfo", "MemTotal:"); ok {
		total = kib << 10
	}
	group := func(dir, limitFile, usageFile, prefix string) {
		limit, limited := readValue(root, path.Join(dir, limitFile), "")
		used, known := readValue(root, path.Join(dir, usageFile), "")
		if limited && known {
			active, _ := readValue(root, path.Join(dir, "memory.stat"), prefix+"active_file ")
			inactive, _ := readValue(root, path.Join(dir, "memory.stat"), prefix+"inactive_file ")
			free, total = min(free, limit-max(used-active-inactive, 0)), min(total, limit)
		}
	}
	group("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
	own, _ := readLine(root, "proc/self/cgroup", "0::")
	for dir := path.Join("/", own); ; dir = path.Dir(dir) {
		group(path.Join("sys/fs/cgroup", dir), "memory.max", "memory.current", "")
		if dir == "/" {
			return free, total
		}
	}
}

// readLine returns the rest of the first line that starts with prefix.
func readLine(root fs.FS, name, prefix string) (string, bool) {
	text, _ := fs.ReadFile(root, name) // a file that is absent has no such line
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			return strings.TrimSpace(rest), true
		}
	}
	return "", false
}

func readValue(root fs.FS, name, prefix string) (int64, bool) {
	rest, _ := readLine(root, name, prefix)
	v, err := strconv.ParseInt(strings.TrimSuffix(rest, " kB"), 10, 64)
	return v, err == nil
}
