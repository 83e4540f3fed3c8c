package allreduce

import "github.com/gyre/gyre/proto"

// A stream is either side of a gRPC stream.
type stream interface {
	SendMsg(m any) error
	RecvMsg(m any) error
}

// A neighbour is the control stream to the previous or the next rank. It
// carries failures both ways, and its end is how a dead peer is noticed.
type neighbour struct {
	rank    int
	stream  stream
	hangUp  func()        // ends the stream
	news    chan struct{} // the group's failure has changed
	leaving chan struct{} // closed when this rank leaves
	gone    chan struct{} // closed when the stream has ended
}

func newNeighbour(rank int, s stream, hangUp func()) *neighbour {
	return &neighbour{
		rank: rank, stream: s, hangUp: hangUp,
		news: make(chan struct{}, 1), leaving: make(chan struct{}), gone: make(chan struct{}),
	}
}

// listen takes in failures until the neighbour leaves or is lost. Hanging up
// tells one that leaves that it has been heard.
func (g *Group) listen(n *neighbour) {
	defer close(n.gone)
	defer n.hangUp()
	for {
		var m proto.RingMessage
		if err := n.stream.RecvMsg(&m); err != nil {
			g.linkBroke(n.rank, err)
			return
		}
		f := m.GetFailure()
		if f == nil {
			continue
		}
		g.mu.Lock()
		g.failLocked(told(f.GetFirst(), f.GetReason(), f.GetMismatch()))
		g.mu.Unlock()
		if f.GetLeaving() {
			return
		}
	}
}

// tell passes the group's failures on, the last of them as this rank leaves.
func (g *Group) tell(n *neighbour) {
	for leaving := false; !leaving; {
		select {
		case <-n.news:
		case <-n.leaving:
			leaving = true
		case <-n.gone:
			return
		}
		g.mu.Lock()
		f := g.failure
		g.mu.Unlock()
		if n.stream.SendMsg(f.message(leaving)) != nil {
			return // listen learns why.
		}
	}
}
