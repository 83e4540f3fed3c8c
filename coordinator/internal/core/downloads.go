package core

import "github.com/gyre/gyre/proto"

// downloading reports whether a worker is fetching a model from the hub.
func (w *worker) downloading() bool {
	d := w.beat.GetDownload()
	return d != nil && !d.GetEnded()
}

// showDownload passes on a change in a worker's download, unless another rank's is further behind. Like progress, the
// event is not stored.
func (c *Core) showDownload(w *worker, before *proto.Download) {
	now := w.beat.GetDownload()
	if now == nil || before != nil && now.GetDone() == before.GetDone() && now.GetEnded() == before.GetEnded() {
		return
	}
	for _, other := range w.job.inState(busy) {
		if other.downloading() && (now.GetEnded() || other.beat.GetDownload().GetDone() < now.GetDone()) {
			return
		}
	}
	c.addAction(Action{
		Job: w.job.id, Event: &proto.JobEvent{Event: &proto.JobEvent_Download{Download: now}, UnixMs: c.now},
	})
}
