// Package gpu runs a model's plans on a GPU. The weights, activations, gradients and optimizer's state stay there.
package gpu

import (
	"cmp"
	"fmt"
	"math"
	"sort"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/cpu"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// Backend implements [ir.Backend]. It is one model's share of the GPU.
type Backend struct {
	device *cuda.Device
	// main computes. side meanwhile brings inputs, and takes buckets of gradients away.
	main, side *cuda.Stream
	closed     bool
	mirrors
	channels
	residents
	caches []*kvCache // from the least recently used

	weights cuda.Floats
	// rounded, once a plan has asked for it, is the weights in bf16. It is behind them unless isRounded is set.
	rounded   cuda.Tensor
	isRounded bool

	scratch []cuda.Floats // of each slot
	// offloaded, unless it is nil, has the weights and the gradients.
	offloaded *cpu.Memory
	// hostStaging is for the instructions that run on the CPU.
	hostStaging cuda.Pinned[float32]
	sums        cuda.Pinned[float64]
	// input is laid out as a programKey says. result is that of the last pass.
	input, result cuda.Floats
	totals        cuda.Span[cuda.Totals]
	hostInput     cuda.Pinned[float32]
	hostResult    cuda.Pinned[float32]
	hostTotals    cuda.Pinned[cuda.Totals]

	programs map[programKey]*program
	updaters []*updater
	active   *updater   // whose gradients a training pass writes
	frame    *ops.Frame // of the pass under way
}

// Open gives the GPU a model, whose weights on the host become a copy.
func Open(weights []float32) (*Backend, error) {
	device, err := cuda.Open()
	if err != nil {
		return nil, err
	}
	b := &Backend{device: device, programs: map[programKey]*program{}, residents: newResidents()}
	if err := device.Do(func() (err error) {
		b.main, b.side = device.NewStream(), device.NewStream()
		if err = cmp.Or(b.main.Err(), b.side.Err(), growPinned(&b.hostTotals, 1)); err == nil {
			b.totals, err = cuda.Allocate[cuda.Totals](1, forModel)
		}
		if err == nil {
			b.weights, err = b.mirror(weights)
		}
		return err
	}); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

const forModel = "the weights, their gradients and the optimizer's state; " +
	"shard them (--zero, --offload), use a smaller model, freeze a part of it, or use sgd"

// Close brings the host's copies up to date, and frees all else.
func (b *Backend) Close() {
	_ = b.Sync(false) // later calls of it repeat the error
	b.closed = true
	_ = b.device.Do(func() error {
		if b.main == nil {
			return nil
		}
		_, _, _ = b.settle(), b.main.Wait(), b.side.Wait()
		b.forgetPrograms()
		b.disconnect()
		b.dropCaches(nil)
		freeAll(b.base)
		new(b.rounded.Bytes()).Free()
		for _, l := range b.updaters {
			l.close()
		}
		b.close()
		for _, s := range b.scratch {
			s.Free()
		}
		b.hostStaging.Free()
		b.sums.Free()
		b.input.Free()
		b.totals.Free()
		b.hostInput.Free()
		b.hostResult.Free()
		b.hostTotals.Free()
		b.side.Close()
		b.main.Close()
		return nil
	})
}

func growPinned[T any](p *cuda.Pinned[T], n int) (err error) {
	if len(*p) < n {
		p.Free()
		*p, err = cuda.Pin[T](n)
	}
	return err
}

// Run implements [ir.Backend].
func (b *Backend) Run(p *ir.Plan, f *ops.Frame, x, y []float32) (result []float32, err error) {
	b.frame = f
	for len(b.scratch) <= f.Slot {
		b.scratch = append(b.scratch, cuda.Floats{})
	}
	err = b.device.Do(func() error {
		var program *program
		err := b.makingRoom(func() (err error) {
			program, err = b.prepare(keyOf(p, f, len(x), len(y), b.active))
			return err
		})
		if err := cmp.Or(err, b.refreshDevice()); err != nil {
			return err
		}
		// The last pass has ended, but the optimizer may still be at work.
		host := b.hostInput[:program.inputs()]
		if err := b.placeCaches(program, program.fill(host, f, x, y)); err != nil {
			return err
		}
		cuda.Upload(b.side, b.input, host)
		if b.main.After(b.side); program.readsRounded && !b.isRounded {
			b.round()
		}

		err = b.execute(program)
		b.isRounded = b.isRounded && !program.writesWeights
		b.result, result = program.result, b.hostResult[:p.Result.Size-f.Unread]
		cuda.Download(b.main, result, b.result)
		cuda.Download(b.main, b.hostTotals, b.totals)
		if b.active != nil && program.reducing {
			err = b.active.endPass(err)
		}
		if err != nil {
			b.nccl.Abort()
		}
		return cmp.Or(err, b.wait())
	})
	if err != nil {
		return nil, err
	}
	t := &b.hostTotals[0]
	if row := int(t.BadToken>>32) - 1; row >= 0 {
		if f.Starts != nil {
			row = (sort.SearchInts(f.Starts, row+1) - 1) / f.PerRow
		}
		return nil, fault.Inputf("row %d of the batch has the id %v, which the embedding lacks", f.Offset+row,
			math.Float32frombits(uint32(t.BadToken)))
	}
	if f.Correct += int64(t.Correct); t.Counted != 0 {
		f.Targets, f.Denominator = int64(t.Targets), t.Weight
	}
	return result, nil
}

// growBuffers grows the buffers for a program.
func (b *Backend) growBuffers(p *program) (err error) {
	scratch, result, staging := p.plan.Scratch, p.plan.Result.Size-b.frame.Unread, 0
	if p.staged {
		staging = p.plan.Staging
	}
	fitsDevice := scratch <= b.scratch[p.slot].Len && p.workspace <= b.main.Workspace.Len && p.inputs() <= b.input.Len
	fitsHost := staging <= len(b.hostStaging) && p.inputs() <= len(b.hostInput) && result <= len(b.hostResult)
	if fitsDevice && fitsHost {
		return nil
	} else if err := b.beforeMoving(); err != nil {
		return err
	}
	advice := "lower the batch (--batch), and raise --accumulate to keep the step's size"
	if !p.training { // the batch does not decide the rows of such a pass
		advice = "to validate or predict, free some of the GPU's memory, or use a smaller model"
	} else if b.frame.Rows <= 2 {
		advice = "use shorter rows, --activation-checkpointing or a smaller model, or free some of the GPU's memory"
	}
	what := fmt.Sprintf("a pass over %d rows, which takes %s in all; %s", b.frame.Rows,
		resource.Size(float64(4*(scratch+p.inputs())+p.workspace)), advice)
	return cmp.Or(grow(&b.scratch[p.slot], scratch, what), grow(&b.main.Workspace, p.workspace, what),
		grow(&b.input, p.inputs(), what),
		growPinned(&b.hostInput, p.inputs()), growPinned(&b.hostResult, result), growPinned(&b.hostStaging, staging))
}

// beforeMoving must come before a buffer that passes use is replaced. CUDA graphs hold addresses, so it drops them.
func (b *Backend) beforeMoving() error {
	err := b.settle()
	for _, p := range b.programs {
		p.dropGraphs()
	}
	return err
}

func grow[T any](s *cuda.Span[T], n int, what string) (err error) {
	if s.Len < n {
		s.Free()
		*s, err = cuda.Allocate[T](n, what)
	}
	return err
}
