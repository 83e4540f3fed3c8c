package coordinator

import (
	"errors"
	"testing"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/gyre/gyre/proto"
)

// memory stands in for the journal, and holds the same bytes.
type memory struct {
	nodes, jobs map[string][]byte
	specs       map[string]*proto.JobSpec
}

func (m *memory) store(t testing.TB, w work) {
	b, err := seal(w)
	if err != nil {
		t.Fatal(err)
	}
	if m.nodes == nil {
		*m = memory{map[string][]byte{}, map[string][]byte{}, map[string]*proto.JobSpec{}}
	}
	for id, record := range b.nodes {
		if m.nodes[id] = record; record == nil {
			delete(m.nodes, id)
		}
	}
	for id, record := range b.jobs {
		if m.jobs[id], m.specs[id] = record, b.specs[id]; record == nil {
			delete(m.jobs, id)
		}
	}
}

func (m *memory) load(t testing.TB) (state stored) {
	var err error
	for _, encoded := range byKey(m.nodes) {
		record := new(proto.NodeRecord)
		state.nodes, err = append(state.nodes, record), errors.Join(err, protobuf.Unmarshal(encoded, record))
	}
	for id, encoded := range m.jobs {
		j := storedJob{m.specs[id], new(proto.JobRecord)}
		state.jobs, err = append(state.jobs, j), errors.Join(err, protobuf.Unmarshal(encoded, j.record))
	}
	if err != nil {
		t.Fatal(err)
	}
	return state
}
