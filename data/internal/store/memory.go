package store

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
)

// assumedMemory stands for the free memory of a system that does not tell it.
const assumedMemory = 4 << 30

// Budget returns limit or, if that is 0, the free memory.
func Budget(limit int64) int64 {
	if limit > 0 {
		return limit
	}
	return max(freeMemory(os.DirFS("/"), assumedMemory), 1)
}

// fits reports whether size bytes of rows may stay in memory, where held of them already are. They
// may take half of the limit or, with none, half of what is free.
func fits(size, held, limit int64) bool {
	const always = 16 << 20 // not worth asking about
	switch {
	case limit > 0:
		return size <= limit/2
	case size <= always:
		return true
	}
	return size <= (freeMemory(os.DirFS("/"), assumedMemory-held)+held)/2
}

// freeMemory returns the bytes that Linux and the process's control groups can still give, counting
// cached files as free. On other systems it returns otherwise.
func freeMemory(root fs.FS, otherwise int64) int64 {
	free := otherwise
	if kib, ok := readValue(root, "proc/meminfo", "MemAvailable:"); ok {
		free = kib << 10
	}
	group := func(dir, limitFile, usageFile, prefix string) {
		limit, limited := readValue(root, path.Join(dir, limitFile), "")
		used, known := readValue(root, path.Join(dir, usageFile), "")
		if limited && known {
			active, _ := readValue(root, path.Join(dir, "memory.stat"), prefix+"active_file ")
			inactive, _ := readValue(root, path.Join(dir, "memory.stat"), prefix+"inactive_file ")
			free = min(free, limit-max(used-active-inactive, 0))
		}
	}
	group("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
	own, _ := readLine(root, "proc/self/cgroup", "0::")
	for dir := path.Join("/", own); ; dir = path.Dir(dir) {
		group(path.Join("sys/fs/cgroup", dir), "memory.max", "memory.current", "")
		if dir == "/" {
			return free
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
