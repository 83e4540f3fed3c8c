package text

import (
	"fmt"
	"math"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/order"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/compute/rng"
)

// ignoredTarget fills up a short row's targets. It is PyTorch's ignore_index.
const ignoredTarget = -100

// A tokenLayout describes a stored row: its number of targets, and then up to context+1 tokens of
// 1<<shift bits each, in slots that are only ever copied and so may hold any bits.
type tokenLayout struct{ context, shift, width int }

func newTokenLayout(context, vocabulary int) tokenLayout {
	shift := 3 + table.OneIf(vocabulary > 1<<8) + table.OneIf(vocabulary > 1<<16)
	return tokenLayout{context, shift, 1 + ((context+1)<<shift+31)/32}
}

// largest returns the largest token that fits, which is also its mask.
func (l tokenLayout) largest() uint32 { return math.MaxUint32 >> (32 - 1<<l.shift) }

func (l tokenLayout) pack(row []float32, tokens []int32) {
	clear(row)
	row[0] = float32(len(tokens) - 1)
	for i, token := range tokens {
		bit := i << l.shift
		slot := &row[1+bit>>5]
		*slot = math.Float32frombits(math.Float32bits(*slot) | uint32(token)<<(bit&31))
	}
}

// token returns one of a stored row's.
func (l tokenLayout) token(row []float32, i int) uint32 {
	bit := i << l.shift
	return math.Float32bits(row[1+bit>>5]) >> (bit & 31) & l.largest()
}

// unpack is an [kind.Encoder].
func (l tokenLayout) unpack(x, y, stored []float32, _ rng.Key, _ uint64) {
	for ; len(stored) > 0; x, y, stored = x[l.context:], y[l.context:], stored[l.width:] {
		n := int(stored[0])
		for i := range n {
			y[i] = float32(l.token(stored, i+1))
		}
		x[0] = float32(l.token(stored, 0))
		copy(x[1:n], y)
		for i := n; i < l.context; i++ {
			x[i], y[i] = 0, ignoredTarget
		}
	}
}

// A tokenPacker cuts a stream of tokens into stored rows. A row starts with the last one's last token.
type tokenPacker struct {
	layout         tokenLayout
	split          *order.Holdout
	train, holdout *store.Part
	open           []int32
	row            []float32
	rows           int64
	largest        int
}

func newTokenPacker(b *store.Builder, l tokenLayout, holdout float64, seed uint64) *tokenPacker {
	p := &tokenPacker{
		layout: l, split: order.NewHoldout(holdout, seed), open: make([]int32, 0, l.context+1),
		row: make([]float32, l.width),
	}
	if p.train = b.Part(l.width, order.BlockRows(l.width), nil); holdout > 0 {
		p.holdout = b.Part(l.width, order.BlockRows(l.width), nil)
	}
	return p
}

// add returns ErrRestart if a token is too large for the layout.
func (p *tokenPacker) add(tokens []int32) error {
	for _, token := range tokens {
		p.largest = max(p.largest, int(token))
	}
	if uint32(p.largest) > p.layout.largest() {
		return input.ErrRestart
	}
	for len(tokens) > 0 {
		n := min(len(tokens), cap(p.open)-len(p.open))
		if p.open, tokens = append(p.open, tokens[:n]...), tokens[n:]; len(p.open) == cap(p.open) {
			if err := p.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush stores the open row, if it has a target.
func (p *tokenPacker) flush() error {
	if len(p.open) < 2 {
		return nil
	}
	p.layout.pack(p.row, p.open)
	p.open, p.rows = append(p.open[:0], p.open[len(p.open)-1]), p.rows+1
	if p.split.Next() {
		return p.holdout.Append(p.row)
	}
	return p.train.Append(p.row)
}

// checkNotEmpty fails if a part has no rows.
func (p *tokenPacker) checkNotEmpty(holdout float64) error {
	rows := fmt.Sprintf("%s of %s", table.Count(int(p.rows), "row"), table.Count(p.layout.context, "token"))
	switch {
	case p.rows == 0:
		return fmt.Errorf("the data set is empty: it has %s, and a row needs two", table.Count(len(p.open), "token"))
	case p.train.Rows() == 0:
		return fmt.Errorf("holding out %v of %s leaves none to train on; hold out less, or shorten the context",
			holdout, rows)
	case p.holdout != nil && p.holdout.Rows() == 0:
		return fmt.Errorf(
			"holding out %v of %s gives none to validate on; hold out more or nothing, or shorten the context", holdout,
			rows)
	}
	return nil
}
