package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go"
)

const (
	rowsPerWorker = 256
	classes       = 10
)

// A workload is an MLP, and how much it is trained.
type workload struct {
	name         string
	inputs       int
	hidden       string
	rows, epochs int
	target       float64 // the least ratio of Gyre's rate to PyTorch's
}

var workloads = []workload{
	{name: "tabular", inputs: 64, hidden: "256,256", rows: 1 << 18, epochs: 3, target: 1.5},
	{name: "wide", inputs: 784, hidden: "2048,2048", rows: 1 << 13, epochs: 2, target: 1},
}

// generate returns rows of features, each followed by its class: the largest of some noisy linear
// functions of the features, so that there is something to learn.
func (w workload) generate() []float32 {
	r := rand.New(rand.NewPCG(1, 1))
	weights := make([]float32, classes*w.inputs)
	for i := range weights {
		weights[i] = float32(r.NormFloat64())
	}
	table := make([]float32, w.rows*(w.inputs+1))
	for row := range slices.Chunk(table, w.inputs+1) {
		var scores [classes]float32
		for i := range w.inputs {
			row[i] = float32(r.NormFloat64())
			for class := range scores {
				scores[class] += weights[class*w.inputs+i] * (row[i] + r.Float32() - 0.5)
			}
		}
		row[w.inputs] = float32(slices.Index(scores[:], slices.Max(scores[:])))
	}
	return table
}

// write stores the same rows as Parquet, for Gyre, and as bare floats, for PyTorch.
func (w workload) write(parquetPath, rawPath string) error {
	table := w.generate()
	raw, err := binary.Append(nil, binary.LittleEndian, table)
	if err != nil {
		return err
	}
	if err := os.WriteFile(rawPath, raw, 0o666); err != nil {
		return err
	}

	columns := parquet.Group{"y": parquet.Leaf(parquet.FloatType)} // a group sorts its columns by name
	for i := range w.inputs {
		columns[fmt.Sprintf("x%04d", i)] = parquet.Leaf(parquet.FloatType)
	}
	file, err := os.Create(parquetPath)
	if err != nil {
		return err
	}
	writer := parquet.NewWriter(file, parquet.NewSchema("rows", columns), parquet.Compression(&parquet.Snappy))
	values := make(parquet.Row, w.inputs+1)
	for row := range slices.Chunk(table, len(values)) {
		for i, v := range row {
			values[i] = parquet.FloatValue(v).Level(0, 0, i)
		}
		if _, err := writer.WriteRows([]parquet.Row{values}); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	return errors.Join(writer.Close(), file.Close())
}
