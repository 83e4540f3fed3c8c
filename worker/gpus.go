package worker

import (
	"context"
	"strings"
	"time"

	"github.com/gyre/gyre/proto"
)

const (
	lookEvery = time.Second
	// failingGPUStatus is that with which a worker exits, to blame its GPU.
	failingGPUStatus = 75
)

// watchGPUs tells the head of their health and use.
func (n *node) watchGPUs(ctx context.Context) {
	for ticks := time.Tick(lookEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if n.GPUs.Look(); n.connected.Load() {
			n.reportGPUs()
		}
	}
}

func (n *node) reportGPUs() {
	n.out.Put(&proto.NodeMessage{Message: &proto.NodeMessage_Gpus{Gpus: &proto.GPUs{Gpus: n.GPUs.List()}}})
}

// pinToGPUs names a worker's GPUs by their UUIDs, and keeps it to the CPUs near them. A supervisor sees all, and narrows
// them down for its command.
func (n *node) pinToGPUs(ch *child, launch *proto.Launch) {
	var names []string
	all := n.GPUs.List()
	for _, place := range launch.GetGpus() {
		if int(place) < len(all) {
			names = append(names, all[place].GetUuid())
			if !launch.GetOwnCpus() || !ch.boot.GetMayPin() {
				ch.cpus = append(ch.cpus, all[place].GetCpus()...)
			}
		}
	}
	switch {
	case launch.GetSupervisor() && len(all) > 0:
		names = names[:0]
		for _, g := range all {
			names = append(names, g.GetUuid())
		}
		fallthrough
	case len(all) > 0:
		ch.gpus = new(strings.Join(names, ","))
	case len(launch.GetGpus()) > 0 && !launch.GetSupervisor(): // they were only declared
		ch.gpus = new(visibleGPUs(nodeEnvironment()[gpusVar], launch.GetGpus()))
	}
}

// blameGPUs takes out those of a worker that has found them failing.
func (n *node) blameGPUs(launch *proto.Launch, cause string) {
	for _, place := range launch.GetGpus() {
		if int(place) < n.GPUs.Len() {
			n.GPUs.Blame(int(place), cause)
			n.reportGPUs()
		}
	}
}
