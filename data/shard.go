package data

import (
	"context"
	"errors"
	"fmt"

	"github.com/gyre/gyre/data/internal/order"
	"github.com/gyre/gyre/internal/fault"
)

// Order says how rows are dealt into batches. With the epoch and the data it decides every global
// batch; the number of workers has no part in that.
type Order struct {
	// Batch is the number of rows in a global batch, over all ranks.
	Batch int
	Seed  uint64
	// Sequential keeps the rows in file order.
	Sequential bool
}

// Batch is one rank's contiguous slice of a global batch.
type Batch struct {
	// X holds the features row by row. Y holds each row's class index or standardized target.
	X, Y []float32
	// Rows may be 0.
	Rows int
	// Offset is the place of the first row in the global batch.
	Offset int
	// Total is the number of rows in the global batch.
	Total int
}

// Shard is one rank's view of a data set. It is for one goroutine at a time.
type Shard struct {
	data        *Dataset
	order       Order
	rank, world int
	rows        []int32
	x, y        []float32
}

// Shard returns the view of rank among world ranks.
func (d *Dataset) Shard(o Order, rank, world int) (*Shard, error) {
	if o.Batch < 1 {
		return nil, fault.Inputf("the batch size is %d; it must be at least 1", o.Batch)
	}
	if rank < 0 || rank >= world {
		return nil, fault.Inputf("there is no rank %d in a world of size %d", rank, world)
	}
	o.Batch = min(o.Batch, d.rows)
	most := (o.Batch-1)/world + 1
	return &Shard{
		data: d, order: o, rank: rank, world: world,
		rows: make([]int32, most), x: make([]float32, most*d.inputs), y: make([]float32, most*d.targets),
	}, nil
}

// Steps returns the number of batches in an epoch. The last may be short; none is dropped.
func (s *Shard) Steps() int { return (s.data.rows-1)/s.order.Batch + 1 }

// Batch returns this rank's slice of the global batch at index, from 0 to Steps()-1, in an epoch.
// Batches may be asked for in any order. The ranks' slices differ by at most one row, the lower
// ranks having more. X and Y are the caller's, to read or change, until the next call.
func (s *Shard) Batch(ctx context.Context, epoch, index int) (Batch, error) {
	if err := ctx.Err(); err != nil {
		return Batch{}, err
	}
	d := s.data
	c := d.content.Load()
	if c == nil {
		return Batch{}, errors.New("the data set is closed")
	}
	if epoch < 0 || index < 0 || index >= s.Steps() {
		return Batch{}, fmt.Errorf("there is no batch %d in epoch %d: an epoch has %d", index, epoch, s.Steps())
	}
	start := index * s.order.Batch
	total := min(s.order.Batch, d.rows-start)
	n, extra := total/s.world, total%s.world
	offset := s.rank*n + min(s.rank, extra)
	if s.rank < extra {
		n++
	}
	rows := s.rows[:n]
	if s.order.Sequential {
		for i := range rows {
			rows[i] = int32(start + offset + i)
		}
	} else {
		e := order.New(d.rows, d.inputs, s.order.Seed, epoch)
		e.Fill(rows, start, total, offset)
	}
	c.x.gather(s.x, rows)
	c.y.gather(s.y, rows)
	return Batch{X: s.x[:n*d.inputs], Y: s.y[:n*d.targets], Rows: n, Offset: offset, Total: total}, nil
}
