// Package stored is the form in which a checkpoint holds a network's inference graph, so that a program without the
// network's code can run it.
//
// A [Plan] is a list of nodes, each after its inputs. It is the graph as it was imported, before any pass, so it does
// not depend on the back end or the precision. Every number in it is a [Dim], which may grow with the rows of a batch.
// [Capture] makes a plan, [Parse] reads one, and [Plan.Graph] gives its graph for a number of rows.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Version is that of the format. Raise it when a stored operation changes its meaning.
const Version = 1

// The limits on a plan, which may come from anyone.
const (
	MaxBytes     = 16 << 20
	maxNodes     = 1 << 16
	maxAxes      = 16
	maxRows      = 256
	maxConstants = 1 << 26
	// MaxValues bounds a node that is not a parameter, and the memory of a pass.
	MaxValues = 1 << 30
	// maxNumber bounds a parameter, and every Dim.
	maxNumber = 1 << 36
)

// The operations of the nodes that have no inputs.
const (
	Features  = "Features"
	Parameter = "Parameter"
	Constant  = "Constant"
)

// A Plan computes a network's outputs from rows of features.
type Plan struct {
	Version int `json:"version"`
	// Rows, unless it is zero, is the only number of rows that the graph takes. Its Dims are then all fixed.
	Rows int `json:"rows,omitempty"`
	// Width is the number of 4-byte words in a row of features. Inputs, if there are any, divide the row.
	Width  int     `json:"width"`
	Inputs []Input `json:"inputs,omitempty"`
	Nodes  []Node  `json:"nodes"`
	// Result is the index of the network's result, and Outputs has that of each named output.
	Result  int            `json:"result"`
	Outputs map[string]int `json:"outputs,omitempty"`
}

// An Input is a model.Input.
type Input struct {
	Name  string `json:"name"`
	Shape []int  `json:"shape"`
	Type  string `json:"type,omitempty"`
}

// A Node is an operation and the shape of its result.
type Node struct {
	// Op is [Features], [Parameter], [Constant], or the name of a type in package ops.
	Op string `json:"op"`
	// Name is a parameter's, or the function of an Elementwise or a Broadcast.
	Name string `json:"name,omitempty"`
	// In has the indexes of earlier nodes.
	In    []int `json:"in,omitempty"`
	Shape []Dim `json:"shape"`
	// Attributes has the operation's fields, with 0 or 1 for a bool, and the bits of a float32 for a fraction.
	Attributes map[string]Dim `json:"attributes,omitempty"`
	// Views are those of a Gather, a Max or a Scatter: an offset, and then the length and the stride of each loop.
	Views [][]Dim `json:"views,omitempty"`
	// Values has little-endian float32s, which repeat until they fill a constant.
	Values []byte `json:"values,omitempty"`
}

// A Dim is PerRow × rows + Fixed. In JSON it is [PerRow, Fixed], or a number if it is fixed.
type Dim struct{ PerRow, Fixed int }

// At returns its value for so many rows.
func (d Dim) At(rows int) int { return d.PerRow*rows + d.Fixed }

// MarshalJSON implements [json.Marshaler].
func (d Dim) MarshalJSON() ([]byte, error) {
	if d.PerRow == 0 {
		return json.Marshal(d.Fixed)
	}
	return json.Marshal([]int{d.PerRow, d.Fixed})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Dim) UnmarshalJSON(text []byte) error {
	var pair []int
	if *d = (Dim{}); text[0] != '[' {
		if err := json.Unmarshal(text, &d.Fixed); err != nil {
			return err
		}
	} else if json.Unmarshal(text, &pair) != nil || len(pair) != 2 {
		return errors.New("a size must be a whole number, or a list of two")
	} else {
		*d = Dim{pair[0], pair[1]}
	}
	if max(d.PerRow, d.Fixed) > maxNumber || min(d.PerRow, d.Fixed) < -maxNumber {
		return fmt.Errorf("a size is over the limit of %d", maxNumber)
	}
	return nil
}

// Parse decodes a plan. [Plan.Graph] checks its nodes.
func Parse(text []byte) (*Plan, error) {
	if len(text) > 4*MaxBytes { // a manifest indents it
		return nil, fmt.Errorf("it has %d bytes; the limit is %d", len(text), 4*MaxBytes)
	}
	// The version comes first and alone: a newer plan may differ in everything else.
	var head struct {
		Version int        `json:"version"`
		Nodes   []struct{} `json:"nodes"`
	}
	err := json.Unmarshal(text, &head)
	switch {
	case head.Version > Version:
		return nil, fmt.Errorf(
			"it has version %d, and this Gyre reads up to %d; use a newer Gyre",
			head.Version,
			Version,
		)
	case err != nil:
		return nil, err
	case head.Version < 1:
		return nil, errors.New("it has no version")
	case len(head.Nodes) > maxNodes:
		return nil, fmt.Errorf("it has %d nodes; the limit is %d", len(head.Nodes), maxNodes)
	}
	p := new(Plan)
	if err := json.Unmarshal(text, p); err != nil {
		return nil, err
	} else if p.Rows < 0 || p.Rows == 1 || p.Rows > maxRows {
		return nil, fmt.Errorf("it is for %d rows; that must be from 2 to %d", p.Rows, maxRows)
	}
	return p, nil
}
