package hub

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const progressInterval = 100 * time.Millisecond

// Progress is how far a download is, in bytes. Done includes what was resumed, and what another process downloads.
type Progress struct {
	Model       string // hf://OWNER/NAME
	Done, Total int64
	// Ended is set in the last report. Done is then Total if the download has succeeded, and less if not.
	Ended bool
}

type progressKey struct{}

// WithProgress returns a context under which [Client.Weights] calls progress, unless it is given another function.
func WithProgress(ctx context.Context, progress func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, progress)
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
	if m.files[name] = bytes; time.Since(m.last) >= progressInterval {
		m.tell()
	}
}

func (m *meter) tell() {
	if m.last = time.Now(); m.report != nil {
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
