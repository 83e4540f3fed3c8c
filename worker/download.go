package worker

import (
	"github.com/gyre/gyre/internal/hf/hub"
	"github.com/gyre/gyre/proto"
)

// showDownload puts a download from the hub into the heartbeats. The coordinator passes it on to the user, and does not
// take the rank for stuck while it lasts.
func (w *Worker) showDownload(p hub.Progress) {
	w.download.Store(&proto.Download{Model: p.Model, Done: p.Done, Total: p.Total, Ended: p.Ended})
	if p.Ended && p.Done == p.Total && w.Rank() == 0 {
		w.Notef("downloaded %s (%s)", p.Model, hub.FormatBytes(p.Total))
	}
}
