package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gyre/gyre/internal/hf/hub"
)

// showingDownloads returns a context under which this process shows its downloads from the hub, as a run shows those of
// its workers.
func showingDownloads(ctx context.Context) context.Context {
	var mu sync.Mutex
	screen, shown := newDisplay(os.Stderr), ""
	return hub.WithProgress(ctx, func(p hub.Progress) {
		mu.Lock()
		defer mu.Unlock()
		if screen.downloadBegan.IsZero() || p.Model == shown { // there is one bar, so any other download waits for it
			shown = p.Model
			screen.download(p)
		}
	})
}

// download shows a bar on a terminal, and elsewhere a line now and then.
func (d *display) download(p hub.Progress) {
	if p.Ended {
		d.clearBar()
		d.downloadBegan = time.Time{}
		return
	}
	first := d.downloadBegan.IsZero()
	if first {
		d.downloadBegan, d.firstBytes = time.Now(), p.Done
		d.linef("downloading %s (%s)", p.Model, hub.FormatBytes(p.Total))
	}
	status := downloadStatus(p, p.Done-d.firstBytes, time.Since(d.downloadBegan))
	if d.terminal {
		d.drawBar(p.Done, p.Total, status)
	} else if !first && time.Since(d.lastLine) >= plainInterval {
		d.linef("downloading: %s", status)
	}
}

// downloadStatus says how far a download is and, from the bytes that came in the elapsed time, how long it has left.
func downloadStatus(p hub.Progress, came int64, elapsed time.Duration) string {
	status := fmt.Sprintf("%d%%, %s", 100*p.Done/max(p.Total, 1), hub.FormatBytes(p.Done))
	if came > 0 && elapsed > 0 {
		rate := float64(came) / elapsed.Seconds()
		left := time.Duration(min(float64(p.Total-p.Done)/rate, 1e9) * float64(time.Second))
		status += fmt.Sprintf(", %s/s, %s left", hub.FormatBytes(int64(rate)), formatDuration(left))
	}
	return status
}
