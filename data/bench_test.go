package data

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/parquet-go/parquet-go"
)

const benchWidth = 64

func benchFit(b *testing.B, path, label string) {
	rows := 0
	for b.Loop() {
		train, _, err := Fit(b.Context(), Source{Path: path, Threads: 1}, Spec{Label: label})
		if err != nil {
			b.Fatal(err)
		}
		rows += train.Rows()
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
}

func BenchmarkFitDigits(b *testing.B) { benchFit(b, "../examples/digits/train.csv", "digit") }

func BenchmarkFitCSV(b *testing.B) {
	for _, bits := range []int{32, 64} {
		b.Run(fmt.Sprint("float", bits), func(b *testing.B) {
			var text []byte
			for i := range benchWidth {
				text = fmt.Appendf(text, "f%d,", i)
			}
			text = append(text, "y\n"...)
			random := rand.New(rand.NewPCG(1, 1))
			for row := range 100_000 {
				for range benchWidth {
					text = append(strconv.AppendFloat(text, random.NormFloat64(), 'g', -1, bits), ',')
				}
				text = fmt.Appendln(text, row%10)
			}
			benchFit(b, write(b, "rows.csv", string(text)), "y")
		})
	}
}

func BenchmarkFitParquet(b *testing.B) {
	group := parquet.Group{"y": parquet.Leaf(parquet.Int32Type)}
	for i := range benchWidth {
		group[fmt.Sprint("f", i)] = parquet.Leaf(parquet.FloatType)
	}
	var file bytes.Buffer
	w := parquet.NewWriter(&file, parquet.NewSchema("rows", group), parquet.Compression(&parquet.Snappy))
	random, row := rand.New(rand.NewPCG(1, 1)), make(parquet.Row, benchWidth+1)
	for n := range 500_000 {
		for i := range benchWidth {
			row[i] = parquet.FloatValue(float32(random.NormFloat64())).Level(0, 0, i)
		}
		row[benchWidth] = parquet.Int32Value(int32(n%10)).Level(0, 0, benchWidth)
		if _, err := w.WriteRows([]parquet.Row{row}); err != nil {
			b.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		b.Fatal(err)
	}
	benchFit(b, write(b, "rows.parquet", file.String()), "y")
}

func BenchmarkBatch(b *testing.B) {
	for _, rows := range []int{1437, 1_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			d, err := FromSlices(make([]float32, rows*benchWidth), make([]float32, rows), benchWidth, 1)
			must(b, err)
			shard, err := d.Shard(Order{Batch: 256}, 0, 1)
			if err != nil {
				b.Fatal(err)
			}
			for step := 0; b.Loop(); step++ {
				if _, err := shard.Batch(b.Context(), step/shard.Steps(), step%shard.Steps()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
