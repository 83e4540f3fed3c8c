package data

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
)

const (
	maxRows = math.MaxInt32
	// maxBytes bounds the memory for a source's rows, on any machine.
	maxBytes = 64 << 30
	// labelBytes is what a row's label takes at the peak.
	labelBytes = 20
	// The machine is asked for its free memory after each checkBytes, and must have spareBytes.
	checkBytes = 16 << 20
	spareBytes = 128 << 20
)

// budget refuses rows that would pass the limits or exhaust the machine. It asks again as the rows
// grow, since other workers are filling the same memory.
type budget struct {
	rows, bytes, checked int64
	// root is the file system that describes the machine; nil means the real one.
	root fs.FS
}

// expect checks that there is room for rows more rows of width features.
func (b *budget) expect(rows int64, width int) error {
	if rows > maxRows-b.rows {
		return fmt.Errorf("the data has more than the limit of %d rows", maxRows)
	}
	more := rows * rowBytes(width)
	if b.bytes+more > maxBytes {
		return fmt.Errorf("the rows take more than the limit of %d GiB in memory; use fewer rows or columns", maxBytes>>30)
	}
	if b.bytes+more < b.checked+checkBytes {
		return nil
	}
	b.checked = b.bytes
	if b.root == nil {
		b.root = os.DirFS("/")
	}
	if free := freeMemory(b.root); more+spareBytes > free {
		return fmt.Errorf("the rows do not fit in memory: each worker holds them all, which takes at least %d MiB, and with %d MiB read only %d MiB is free; use fewer workers, rows or columns",
			(b.bytes+more)>>20, b.bytes>>20, max(free, 0)>>20)
	}
	return nil
}

// spend is expect for rows that are about to be stored.
func (b *budget) spend(rows, width int) error {
	err := b.expect(int64(rows), width)
	b.rows, b.bytes = b.rows+int64(rows), b.bytes+int64(rows)*rowBytes(width)
	return err
}

func rowBytes(width int) int64 { return 4*int64(width) + labelBytes }

// freeMemory returns the bytes that Linux and the process's control groups can still give, counting
// cached files as free. On other systems it returns the largest int64.
func freeMemory(root fs.FS) int64 {
	free := int64(math.MaxInt64)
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
