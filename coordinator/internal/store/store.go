// Package store keeps the coordinator's state across restarts: node records, job specs and records, and job events.
//
// [Store] is all that the coordinator needs of a back end, and [OpenBolt] opens the one that keeps a local file. A back
// end's open function also returns the whole [core.State], which is the only time that records are read.
package store

import (
	"slices"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/proto"
)

// A Store is a back end for the coordinator's state. One goroutine calls Write, and any may call Events meanwhile.
type Store interface {
	// Write stores a batch atomically and durably. After an error, the caller may write the same batch again.
	Write(Batch) error
	// Events returns the next few of a job's events after a number, in order. Old ones may have been dropped.
	Events(job string, after uint64) ([]*proto.JobEvent, error)
	Close() error
}

// A Batch is the encoded form of some [core.Changes]. It stays valid while the core goes on.
type Batch struct {
	Nodes   map[string][]byte // NodeRecords by id; nil deletes the node
	Jobs    map[string]*Job   // by id; nil deletes the job and its events
	Usage   []*proto.Usage    // each replaces its tenant's, and is never modified
	Actions []core.Action     // a store keeps the events among these that have a number
}

// A Job is one job in a [Batch].
type Job struct {
	Spec   *proto.JobSpec // it never changes, so a store need only write it once
	Record []byte         // a JobRecord
}

// Encode returns the batch for some changes. The core must get no event until it returns.
func Encode(changes core.Changes) (Batch, error) {
	b := Batch{Nodes: map[string][]byte{}, Jobs: map[string]*Job{}, Usage: changes.Usage, Actions: changes.Actions}
	for id, record := range changes.Nodes {
		b.Nodes[id] = nil
		if record != nil {
			encoded, err := protobuf.Marshal(record)
			if err != nil {
				return Batch{}, err
			}
			b.Nodes[id] = encoded
		}
	}
	for id, j := range changes.Jobs {
		b.Jobs[id] = nil
		if j != nil {
			encoded, err := protobuf.Marshal(j.Record)
			if err != nil {
				return Batch{}, err
			}
			b.Jobs[id] = &Job{j.Spec, encoded}
		}
	}
	return b, nil
}

// DropOutput removes the workers' lines from a batch, to save disk space. It keeps each job's last event, by whose
// number followers notice the gap.
func (b *Batch) DropOutput() {
	last := map[string]uint64{}
	for _, a := range b.Actions {
		last[a.Job] = max(last[a.Job], a.Event.GetNumber())
	}
	b.Actions = slices.DeleteFunc(b.Actions, func(a core.Action) bool {
		return a.Event.GetOutput() != nil && a.Event.GetNumber() != last[a.Job]
	})
}

// IsDiskFull reports whether an error is that of a full disk. It goes by the text, since bbolt does not wrap the errors
// of growing its file.
func IsDiskFull(err error) bool { return err != nil && fault.TellsOfFullDisk(err.Error()) }
