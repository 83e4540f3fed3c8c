// Package sysmem says how much memory this process may use.
package sysmem

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Assumed stands for the memory of a system that does not tell it, as only Linux does.
const Assumed = 4 << 30

// Free returns the bytes that Linux and the process's cgroups can still give, counting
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
	group := func(dir, limitFile, limitKey, usageFile, prefix string) {
		limit, limited := readValue(root, path.Join(dir, limitFile), limitKey)
		used, known := readValue(root, path.Join(dir, usageFile), "")
		if limited && known {
			active, _ := readValue(root, path.Join(dir, "memory.stat"), prefix+"active_file ")
			inactive, _ := readValue(root, path.Join(dir, "memory.stat"), prefix+"inactive_file ")
			free, total = min(free, limit-max(used-active-inactive, 0)), min(total, limit)
		}
	}
	for _, dir := range lineage(root, "memory") {
		dir = path.Join("sys/fs/cgroup/memory", dir)
		group(dir, "memory.limit_in_bytes", "", "memory.usage_in_bytes", "total_")
		// A container sees none of its group's parents, and only this tells of their limits.
		group(dir, "memory.stat", "hierarchical_memory_limit ", "memory.usage_in_bytes", "total_")
	}
	for _, dir := range lineage(root, "") {
		group(path.Join("sys/fs/cgroup", dir), "memory.max", "", "memory.current", "")
	}
	return free, total
}

// lineage returns the process's cgroup and all above it, for a controller of version 1 or, with "", for version 2.
func lineage(root fs.FS, controller string) []string {
	dirs := []string{"/"}
	text, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(text)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 &&
			slices.Contains(strings.Split(fields[1], ","), controller) {
			for dir := path.Join("/", fields[2]); dir != "/"; dir = path.Dir(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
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
