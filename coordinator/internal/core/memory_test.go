package core

import (
	"errors"
	"testing"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/gyre/gyre/proto"
)

// memory stands in for the store, and holds the same bytes.
type memory struct {
	nodes, jobs map[string][]byte
	specs       map[string]*proto.JobSpec
	usage       map[string]*proto.Usage
}

func (m *memory) store(t testing.TB, changes Changes) {
	if m.nodes == nil {
		*m = memory{map[string][]byte{}, map[string][]byte{}, map[string]*proto.JobSpec{}, map[string]*proto.Usage{}}
	}
	for _, usage := range changes.Usage {
		m.usage[usage.GetTenant()] = usage
	}
	encode := func(record protobuf.Message) []byte {
		encoded, err := protobuf.Marshal(record)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for id, record := range changes.Nodes {
		if record == nil {
			delete(m.nodes, id)
		} else {
			m.nodes[id] = encode(record)
		}
	}
	for id, j := range changes.Jobs {
		if j == nil {
			delete(m.jobs, id)
		} else {
			m.jobs[id], m.specs[id] = encode(j.Record), j.Spec
		}
	}
}

func (m *memory) load(t testing.TB) (state State) {
	var err error
	for _, encoded := range byKey(m.nodes) {
		record := new(proto.NodeRecord)
		state.Nodes, err = append(state.Nodes, record), errors.Join(err, protobuf.Unmarshal(encoded, record))
	}
	for id, encoded := range m.jobs {
		j := StoredJob{m.specs[id], new(proto.JobRecord)}
		state.Jobs, err = append(state.Jobs, j), errors.Join(err, protobuf.Unmarshal(encoded, j.Record))
	}
	if err != nil {
		t.Fatal(err)
	}
	state.Usage = byKey(m.usage)
	return state
}
