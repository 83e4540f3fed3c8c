package onnx

import (
	"io"
	"maps"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gyre/gyre/internal/base/fault"
)

// This file writes the messages of onnx.proto. Each field's name follows its number in a comment.

const (
	// These versions are those of ONNX 1.13.
	irVersion, opset, mlOpset = 8, 18, 3
	mlDomain                  = "ai.onnx.ml"
	// A tensor of leastExternal bytes may go to the external file, at a multiple of alignment so that it can be mapped.
	leastExternal, alignment = 1 << 10, 1 << 16
)

// A message is an encoded one, or the start of one.
type message []byte

func (m message) number(field protowire.Number, n int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

func (m message) float(field protowire.Number, v float32) message {
	return protowire.AppendFixed32(protowire.AppendTag(m, field, protowire.Fixed32Type), math.Float32bits(v))
}

// begin starts a field of so many bytes.
func (m message) begin(field protowire.Number, size int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.BytesType), uint64(size))
}

func (m message) text(field protowire.Number, list ...string) message {
	for _, s := range list {
		m = append(m.begin(field, len(s)), s...)
	}
	return m
}

func (m message) embed(field protowire.Number, inner message) message {
	return append(m.begin(field, len(inner)), inner...)
}

func encodeNode(kind string, a attributes, in, out []value) message {
	m := message{}.text(1, in...).text(2, out...).text(4, kind) // input, output, op_type
	for _, name := range slices.Sorted(maps.Keys(a)) {
		m = m.embed(5, encodeAttribute(name, a[name])) // attribute
	}
	if kind == "LabelEncoder" || kind == "TreeEnsembleRegressor" {
		m = m.text(7, mlDomain) // domain
	}
	return m
}

func encodeAttribute(name string, v any) message {
	const typeField = 20
	m := message{}.text(1, name)
	switch v := v.(type) {
	case float32:
		return m.float(2, v).number(typeField, 1) // f, FLOAT
	case int:
		return m.number(3, v).number(typeField, 2) // i, INT
	case string:
		return m.text(4, v).number(typeField, 3) // s, STRING
	case []float32:
		for _, f := range v {
			m = m.float(7, f) // floats
		}
		return m.number(typeField, 6) // FLOATS
	case []int64:
		for _, n := range v {
			m = m.number(8, int(n)) // ints
		}
		return m.number(typeField, 7) // INTS
	}
	return m.text(9, v.([]string)...).number(typeField, 8) // strings, STRINGS
}

func (p Port) encode() message {
	var shape message
	for _, axis := range p.axes {
		dim := message{}.text(2, axis) // dim_param
		if n, err := strconv.Atoi(axis); err == nil {
			dim = message{}.number(1, n) // dim_value
		}
		shape = shape.embed(1, dim)
	}
	tensorType := message{}.number(1, p.element).embed(2, shape) // elem_type, shape
	return message{}.text(1, p.Name).embed(2, message{}.embed(1, tensorType))
}

// Content is a file's bytes, in pieces.
type Content [][]byte

func (c Content) size() (n int) {
	for _, piece := range c {
		n += len(piece)
	}
	return n
}

// Write writes all the pieces.
func (c Content) Write(w io.Writer) error {
	for _, piece := range c {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// Encode returns a model's file of at most limit bytes. If the weights do not fit, it returns them apart, for a file of
// the given name beside the model's.
func (g *Graph) Encode(limit int, external string) (model, weights Content, _ error) {
	if model, _ = g.encode(""); model.size() <= limit {
		return model, nil, nil
	} else if model, weights = g.encode(external); model.size() > limit {
		return nil, nil, fault.Inputf("its vocabularies and trees take %d bytes, and the limit of an ONNX file is %d",
			model.size(), limit)
	}
	return model, weights, nil
}

func (g *Graph) encode(external string) (model, weights Content) {
	graph, offset := Content{message{}.text(2, "gyre")}, 0 // name
	for _, node := range g.nodes {
		graph = append(graph, message{}.begin(1, len(node)), node)
	}
	for _, t := range g.tensors {
		if !g.read[t.name] {
			continue
		}
		var m message
		for _, n := range t.shape {
			m = m.number(1, n) // dims
		}
		m = m.number(2, t.element).text(6, t.texts...).text(8, t.name) // data_type, string_data, name
		if external != "" && len(t.raw) >= leastExternal {
			padding := -offset & (alignment - 1)
			weights, offset = append(weights, make([]byte, padding), t.raw), offset+padding
			for _, pair := range [][2]string{
				{"location", external}, {"offset", strconv.Itoa(offset)}, {"length", strconv.Itoa(len(t.raw))},
			} {
				m = m.embed(13, message{}.text(1, pair[0]).text(2, pair[1])) // external_data
			}
			m, offset, t.raw = m.number(14, 1), offset+len(t.raw), nil // data_location, EXTERNAL
		} else if t.element != typeString {
			m = m.begin(9, len(t.raw)) // raw_data
		}
		graph = append(graph, append(message{}.begin(5, len(m)+len(t.raw)), m...), t.raw) // initializer
	}
	for _, p := range g.Inputs {
		graph = append(graph, message{}.embed(11, p.encode()))
	}
	for _, p := range g.Outputs {
		graph = append(graph, message{}.embed(12, p.encode()))
	}
	head := message{}.number(1, irVersion).text(2, "gyre") // ir_version, producer_name
	head = head.embed(8, message{}.text(1, "").number(2, opset))
	head = head.embed(8, message{}.text(1, mlDomain).number(2, mlOpset)) // opset_import
	if g.labels != "" {
		head = head.embed(14, message{}.text(1, "labels").text(2, g.labels)) // metadata_props
	}
	return append(Content{head.begin(7, graph.size())}, graph...), weights
}
