package worker

import (
	"cmp"
	"context"
	"hash/crc64"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
)

// readingInterval is how often a long read reports its progress.
const readingInterval = 5 * time.Second

// Fit is [data.Fit] for a source that all ranks read. The workers on a machine decode a large file only once, using all
// their cores, and cache the result until the job has finished. Recovering from a failure or resuming therefore reads
// nothing again. The worker closes the data sets. All ranks must call it.
func (w *Worker) Fit(ctx context.Context, src data.Source, spec data.Spec) (train, holdout *data.Dataset, err error) {
	defer w.beginReading(&src)()
	train, holdout, err = data.Fit(ctx, src, spec)
	w.datasets = append(w.datasets, train, holdout)
	if err == nil {
		err = w.compareData(src, train)
	}
	return train, holdout, err
}

// Load is to [data.Load] as [Worker.Fit] is to data.Fit.
func (w *Worker) Load(ctx context.Context, src data.Source, schema *data.Schema) (*data.Dataset, error) {
	defer w.beginReading(&src)()
	d, err := data.Load(ctx, src, schema)
	w.datasets = append(w.datasets, d)
	if err == nil {
		err = w.compareData(src, d)
	}
	return d, err
}

// compareData catches machines that have different files under one name.
func (w *Worker) compareData(src data.Source, d *data.Dataset) error {
	own := int64(crc64.Checksum([]byte(d.Fingerprint()), crc64.MakeTable(crc64.ISO)))
	all := make([]int64, w.WorldSize())
	if err := allreduce.AllGather(w.ctx, w.Group(), all, []int64{own}); err != nil {
		return w.fail(err)
	}
	if own != all[0] {
		return w.fail(fault.Inputf("rank %d has other rows in %s than rank 0 has; give every node the same files",
			w.Rank(), cmp.Or(src.Path, "its source")))
	}
	return nil
}

// Shard returns this rank's slice of each global batch of a data set. The ranks that share a replica of a split model
// get the same slice. With the parameter server, a rank gets whole batches.
func (w *Worker) Shard(d *data.Dataset, order data.Order) (*data.Shard, error) {
	index, count := w.strategy.DataShard()
	s, err := d.Shard(order, index, count)
	if err == nil {
		w.loop.inference.noteShard(s, d)
	}
	return s, err
}

// beginReading tunes the source and the Go runtime for reading data, and returns a function that undoes the latter.
func (w *Worker) beginReading(src *data.Source) (end func()) {
	if src.Cache = true; src.Threads == 0 { // the node's other ranks are waiting, so their cores are free
		src.Threads = max(min(int(w.begin.GetNodeThreads()), runtime.NumCPU()), w.Threads())
	}
	if said := time.Now(); src.Progress == nil {
		src.Progress = func(rows int64) {
			if time.Since(said) >= readingInterval {
				said = time.Now()
				w.Notef("reading: %d rows so far", rows)
			}
		}
	}
	procs := runtime.GOMAXPROCS(0)
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(procs, src.Threads))
	}
	if src.Memory == 0 {
		return func() { runtime.GOMAXPROCS(procs) }
	}
	// By default the heap may be twice what is in use. These buffers hold no pointers, so collecting
	// often is cheap.
	percent := debug.SetGCPercent(10)
	return func() {
		debug.FreeOSMemory()
		debug.SetGCPercent(percent)
		runtime.GOMAXPROCS(procs)
	}
}

// closeData closes the generation's data sets. If the job has finished, it also removes them from the cache.
func (w *Worker) closeData(finished bool) {
	for _, d := range w.datasets {
		if d == nil {
			continue
		}
		if finished {
			d.Discard()
		}
		_ = d.Close()
	}
	w.datasets = nil
}
