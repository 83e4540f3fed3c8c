package hub

import (
	"fmt"
	"sync"
	"time"
)

const progressInterval = 100 * time.Millisecond

// Progress is how far a download is, in bytes. Done includes what was resumed, and what another process downloads. It
// equals Total only in the last report of a download that succeeds.
type Progress struct {
	Model       string // hf://OWNER/NAME
	Done, Total int64
}

// A meter sums the progress of files that download at once.
type meter struct {
	report func(Progress) // may be nil

	mu    sync.Mutex
	now   Progress
	files map[string]int64
	last  time.Time
}

func (m *meter) set(name string, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Done += bytes - m.files[name]
	if m.files[name] = bytes; m.report != nil && m.now.Done < m.now.Total && time.Since(m.last) >= progressInterval {
		m.last = time.Now()
		m.report(m.now)
	}
}

func (m *meter) finish() {
	if m.report != nil {
		m.report(m.now)
	}
}

// FormatBytes words a size in decimal units, as the hub's pages do.
func FormatBytes(bytes int64) string {
	switch n := float64(bytes); {
	case n >= 1e9:
		return fmt.Sprintf("%.2f GB", n/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1f MB", n/1e6)
	default:
		return fmt.Sprintf("%.1f kB", n/1e3)
	}
}
