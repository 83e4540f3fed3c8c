package trees

import (
	"sync"

	"github.com/gyre/gyre/internal/kernel"
)

// A gradient is one row's first and second derivative, in the units of the tree that is growing.
type gradient struct{ g, h int32 }

// A cell is a sum of gradients, and a histogram has one for each bin of each input.
type cell struct{ g, h int64 }

func (c cell) plus(d cell) cell  { return cell{c.g + d.g, c.h + d.h} }
func (c cell) minus(d cell) cell { return cell{c.g - d.g, c.h - d.h} }

const (
	// lanes is the number of inputs that are summed at a time. Their cells fit in a core's nearest cache,
	// and their bins in a word.
	lanes = 8
	// chunkRows are gathered at a time, to make up for fetching those cells.
	chunkRows = 2048
	// chunkWords bounds that for wide rows.
	chunkWords = 1 << 16
)

// A layout says where each input's cells are in a histogram.
type layout struct {
	words int // in a row
	// starts has one for each lane of each word, and then the end. A spare lane has one cell.
	starts []int
}

func newLayout(inputs []binning) layout {
	l := layout{words: (len(inputs) + lanes - 1) / lanes, starts: []int{0}}
	for i := range l.words * lanes {
		bins := 1
		if i < len(inputs) {
			bins = inputs[i].bins
		}
		l.starts = append(l.starts, l.starts[i]+bins)
	}
	return l
}

func (l *layout) cells() int { return l.starts[len(l.starts)-1] }

func (l *layout) of(histogram []cell, input int) []cell {
	return histogram[l.starts[input]:l.starts[input+1]]
}

// addWordsPortably adds each gradient to the cell of each bin in its word.
func addWordsPortably(histogram []cell, starts *[lanes]int, words []uint64, gradients []gradient) {
	for i, word := range words {
		c := cell{int64(gradients[i].g), int64(gradients[i].h)}
		for _, start := range starts {
			to := &histogram[start+int(uint8(word))]
			*to, word = to.plus(c), word>>8
		}
	}
}

// A chunk is rows of one node that are gathered to be summed.
type chunk struct {
	rows, most int
	stride     int      // between the words of a row
	words      []uint64 // word by word
	gradients  []gradient
}

// sumRows adds a node's rows of some blocks to a histogram. room has a chunk's floats.
func (g *grower) sumRows(histogram []cell, spans []span, firstBlock int, room []float32) {
	t, l := g.train, &g.layout
	c := chunk{most: g.chunkRows(), stride: g.chunkRows() + 8}
	c.gradients, c.words = view[gradient](room[:2*c.stride]), view[uint64](room[2*c.stride:])
	flush := func() {
		for word := range l.words {
			addWords(histogram, (*[lanes]int)(l.starts[word*lanes:]), c.words[word*c.stride:][:c.rows], c.gradients)
		}
		c.rows = 0
	}
	for i, s := range spans {
		lo, hi := t.block(firstBlock + i)
		for rows := t.order[lo:hi][s.from:s.to]; len(rows) > 0; {
			n := min(len(rows), c.most-c.rows)
			c.gather(rows[:n], t.words[lo*l.words:hi*l.words], l.words, g.gradients[lo:hi])
			if rows = rows[n:]; c.rows > c.most-c.most/8 {
				flush()
			}
		}
	}
	flush()
}

// gather leaves out the rows that add nothing, such as those that the tree's sample lacks.
func (c *chunk) gather(rows []uint16, words []uint64, width int, gradients []gradient) {
	at := c.rows
	for _, row := range rows {
		to := at
		for _, word := range words[int(row)*width:][:width] {
			c.words[to] = word
			to += c.stride
		}
		c.gradients[at] = gradients[row]
		at += int(one(gradients[row].h != 0))
	}
	c.rows = at
}

func (g *grower) chunkRows() int { return max(min(chunkRows, chunkWords/g.layout.words), 256) }

// build sums each node's rows, of all ranks, into its histogram. These lie one after another in all.
func (g *grower) build(nodes []*open, all []cell) error {
	// A part is some blocks of a node. Threads sum the parts of one node apart, and then add them up.
	type part struct {
		node     int
		from, to int
	}
	var parts []part
	rows := 0
	for _, n := range nodes {
		rows += n.ownRows
	}
	share := rows + 1
	if g.team.Threads() > 1 {
		share = max(rows/(4*g.team.Threads()), chunkRows)
	}
	for i, n := range nodes {
		blocks := len(n.spans)
		count := max(min(n.ownRows/share, blocks), 1)
		for p := range count {
			parts = append(parts, part{i, p * blocks / count, (p + 1) * blocks / count})
		}
	}
	var adding sync.Mutex
	clear(all)
	cells := g.layout.cells()
	g.team.Each(len(parts), func(i int, on *kernel.Thread) {
		p := parts[i]
		n, room := nodes[p.node], on.Floats(4*cells+2*(g.chunkRows()+8)*(1+g.layout.words))
		if p.to-p.from == len(n.spans) {
			g.sumRows(n.histogram, n.spans, 0, room[4*cells:])
			return
		}
		own := view[cell](room[:4*cells])
		clear(own)
		g.sumRows(own, n.spans[p.from:p.to], p.from, room[4*cells:])
		adding.Lock()
		defer adding.Unlock()
		for i, c := range own {
			n.histogram[i] = n.histogram[i].plus(c)
		}
	})
	return g.sum(view[int64](all))
}
