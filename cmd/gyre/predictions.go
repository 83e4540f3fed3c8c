package main

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/parquetout"
)

// predictionTable is what predict writes: the answer, and then any probabilities. A row that was
// skipped has no values.
type predictionTable struct {
	names    []string
	classify bool
}

type predictionWriter struct {
	write func(gyre.Prediction) error
	close func() error
}

func (t predictionTable) csvWriter(out io.Writer, raw bool) predictionWriter {
	w, record := csv.NewWriter(out), make([]string, len(t.names))
	begin := func() {
		if t.names != nil {
			_, t.names = w.Write(t.names), nil // its error comes again from any later write
		}
	}
	flush := func() error {
		begin()
		w.Flush()
		return w.Error()
	}
	return predictionWriter{close: flush, write: func(p gyre.Prediction) error {
		begin()
		switch {
		case p.Skipped != nil && len(record) == 1: // an empty line would be no row to most readers
			w.Flush()
			_, err := io.WriteString(out, "\"\"\n")
			return err
		case p.Skipped != nil:
			clear(record)
			return w.Write(record)
		case !t.classify:
			record[0] = strconv.FormatFloat(p.Value, 'g', 12, 64)
		case raw:
			record[0] = p.Class
		default:
			record[0] = inert(p.Class)
		}
		for i := range record[1:] {
			record[i+1] = strconv.FormatFloat(p.Probabilities[i], 'g', -1, 32)
		}
		return w.Write(record)
	}}
}

func (t predictionTable) parquetWriter(out io.Writer) predictionWriter {
	nodes := slices.Repeat([]parquet.Node{parquet.Optional(parquet.Leaf(parquet.FloatType))}, len(t.names))
	if nodes[0] = parquet.Optional(parquet.Leaf(parquet.DoubleType)); t.classify {
		nodes[0] = parquet.Optional(parquet.Encoded(parquet.String(), &parquet.RLEDictionary))
	}
	w, rows := parquetout.NewWriter(out, t.names, nodes), []parquet.Row{make(parquet.Row, len(t.names))}
	return predictionWriter{close: w.Close, write: func(p gyre.Prediction) error {
		for i := range rows[0] {
			value, level := parquet.NullValue(), 1
			switch {
			case p.Skipped != nil:
				level = 0
			case i > 0:
				value = parquet.FloatValue(float32(p.Probabilities[i-1]))
			case t.classify:
				value = parquet.ByteArrayValue([]byte(p.Class))
			default:
				value = parquet.DoubleValue(p.Value)
			}
			rows[0][i] = value.Level(0, level, i)
		}
		_, err := w.WriteRows(rows)
		return err
	}}
}
