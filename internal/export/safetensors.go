package export

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/half"
	"github.com/gyre/gyre/internal/hf/weightfiles"
	"github.com/gyre/gyre/internal/trainer/net"
)

// shardBytes is the most in one file of a model, unless one tensor has more. Tests lower it.
var shardBytes = 5_000_000_000

// A dtype is a type of element, by its name in safetensors.
type dtype string

const (
	f32  dtype = "F32"
	bf16 dtype = "BF16"
	i64  dtype = "I64" // only for counters that are zero
)

func (o Options) dtype() dtype {
	if o.DType == "bf16" {
		return bf16
	}
	return f32
}

func (d dtype) bytes(shape ...int) int {
	return map[dtype]int{f32: 4, bf16: 2, i64: 8}[d] * dims.Product(shape)
}

func (d dtype) write(w io.Writer, values []float32) error {
	const atOnce = 1 << 16
	buffer := make([]byte, d.bytes(min(len(values), atOnce)))
	for run := range slices.Chunk(values, atOnce) {
		switch d {
		case f32:
			_, _ = binary.Encode(buffer, binary.LittleEndian, run) // the buffer has room
		case bf16:
			half.BF16{}.Encode(buffer[:d.bytes(len(run))], run)
		}
		if _, err := w.Write(buffer[:d.bytes(len(run))]); err != nil {
			return err
		}
	}
	return nil
}

// An entry is a tensor to write under another name. If it has no Data, it is one of the network's Params.
type entry struct {
	checkpoint.Tensor
	as    string
	dtype dtype
}

// eachEntry passes each entry to use, with its Data.
func eachEntry(ctx context.Context, network *net.Merged, entries []entry, use func(entry) error) (err error) {
	for len(entries) > 0 && err == nil {
		var params []checkpoint.Tensor
		for len(params) < len(entries) && entries[len(params)].Data == nil {
			params = append(params, entries[len(params)].Tensor)
		}
		if params == nil {
			err, entries = use(entries[0]), entries[1:]
			continue
		}
		err = network.Read(ctx, params, func(t checkpoint.Tensor) error {
			e := entries[0]
			e.Data, entries = t.Data, entries[1:]
			return use(e)
		})
	}
	return err
}

func safetensorsFile(ctx context.Context, name string, network *net.Merged, entries []entry) file {
	return file{name, func(w io.Writer) error {
		listed, end := object{"__metadata__": object{"format": "pt"}}, 0
		for _, e := range entries {
			start := end
			end += e.dtype.bytes(e.Shape...)
			listed[e.as] = object{"dtype": e.dtype, "shape": e.Shape, "data_offsets": []int{start, end}}
		}
		header, _ := json.Marshal(listed)
		for len(header)%8 != 0 { // aligns the data
			header = append(header, ' ')
		}
		if _, err := w.Write(
			append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...),
		); err != nil {
			return err
		}
		return eachEntry(ctx, network, entries, func(e entry) error { return e.dtype.write(w, e.Data) })
	}}
}

// modelFiles returns one file of weights or, if they may be sharded and are large, shards and their index.
func modelFiles(ctx context.Context, network *net.Merged, entries []entry, mayShard bool) (files []file) {
	var shards [][]entry
	total, last := 0, 0
	for _, e := range entries {
		size := e.dtype.bytes(e.Shape...)
		if total, last = total+size, last+size; shards == nil || mayShard && last > shardBytes {
			shards, last = append(shards, nil), size
		}
		shards[len(shards)-1] = append(shards[len(shards)-1], e)
	}
	if len(shards) == 1 {
		return []file{safetensorsFile(ctx, "model.safetensors", network, entries)}
	}
	holders := object{}
	for i, shard := range shards {
		name := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(shards))
		for _, e := range shard {
			holders[e.as] = name
		}
		files = append(files, safetensorsFile(ctx, name, network, shard))
	}
	return append(
		files,
		jsonFile(weightfiles.Index, object{"metadata": object{"total_size": total}, "weight_map": holders}),
	)
}
