package data

import (
	"errors"
	"fmt"
	"math"
)

// The kinds of column. A schema with any other kind is refused, so more can be added.
const (
	kindNumber = "number"
	kindClass  = "class"
)

// column is the fitted preprocessor of one column. A number x is encoded as
//
//	(float32(x - Offset) - Center) / Scale
//
// with Fill in place of the rounded difference if x is missing. Rounding first lets rows be stored
// as they are read and scaled in place, and makes a float32 and its shortest decimal the same
// value. Offset is 0 unless that rounding would lose the column's information.
type column struct {
	Name   string  `json:"name"`
	Kind   string  `json:"kind"`
	Offset float64 `json:"offset,omitempty"`
	Center float64 `json:"center,omitempty"`
	// Scale is 0 for a constant column, which is always encoded as 0.
	Scale   float64  `json:"scale,omitempty"`
	Fill    float64  `json:"fill,omitempty"`
	Classes []string `json:"classes,omitempty"`
}

func (c *column) check(kind string) error {
	switch {
	case c.Name == "":
		return errors.New("a column has no name")
	case c.Kind != kind:
		return fmt.Errorf("column %q is of kind %q, where this Gyre reads only %q", c.Name, c.Kind, kind)
	case c.Scale < 0 || c.Scale > 0 && math.IsInf(1/c.Scale, 0):
		return fmt.Errorf("column %q has scale %v", c.Name, c.Scale)
	case kind == kindClass && (len(c.Classes) < 2 || len(c.Classes) > maxClasses),
		kind != kindClass && len(c.Classes) > 0:
		return fmt.Errorf("column %q has %d classes", c.Name, len(c.Classes))
	case len(classIndex(c.Classes)) != len(c.Classes):
		return fmt.Errorf("column %q has a class twice", c.Name)
	}
	return nil
}

// shift is the first half of encoding. The result is infinite if x is out of range.
func shift(x, offset float64) float32 { return float32(x - offset) }

func errRange(x float64) error {
	if math.IsInf(x, 0) {
		return errors.New("the value is infinite; mend it, or leave it empty")
	}
	return fmt.Errorf("%v is too large for a float32; mend it, or leave it empty", x)
}

// scaler is the second half of encoding.
type scaler struct{ center, factor, fill float64 }

func (c *column) scaler() scaler {
	s := scaler{center: c.Center, fill: c.Fill}
	if c.Scale != 0 {
		s.factor = 1 / c.Scale
	}
	return s
}

func (s scaler) apply(shifted float32) float32 {
	x := float64(shifted)
	if math.IsNaN(x) {
		x = s.fill
	}
	return float32((x - s.center) * s.factor)
}

// encoder encodes rows of number columns.
type encoder struct {
	columns []column
	offsets []float64
	scalers []scaler
}

func newEncoder(columns []column) *encoder {
	e := &encoder{columns, make([]float64, len(columns)), make([]scaler, len(columns))}
	for i := range columns {
		e.offsets[i], e.scalers[i] = columns[i].Offset, columns[i].scaler()
	}
	return e
}

// shift stores in dst the row whose values lie step apart. It returns the first column that is out
// of range, or -1.
func (e *encoder) shift(dst []float32, values []float64, step int) int {
	dst = dst[:len(e.offsets)]
	at := 0
	for i, offset := range e.offsets {
		v := shift(values[at], offset)
		if math.Float32bits(v)<<1 == 0xff<<24 {
			return i
		}
		dst[i] = v
		at += step
	}
	return -1
}

// scale finishes whole shifted rows in place.
func (e *encoder) scale(rows []float32) {
	scalers, width := e.scalers, len(e.scalers)
	for ; len(rows) >= 4*width; rows = rows[4*width:] {
		r0, r1, r2, r3 := rows[:width], rows[width:][:width], rows[2*width:][:width], rows[3*width:][:width]
		for i, s := range scalers {
			r0[i], r1[i], r2[i], r3[i] = s.apply(r0[i]), s.apply(r1[i]), s.apply(r2[i]), s.apply(r3[i])
		}
	}
	for i, v := range rows {
		rows[i] = scalers[i%width].apply(v)
	}
}
