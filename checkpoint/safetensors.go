package checkpoint

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/gyre/gyre/internal/half"
)

// A safetensors file is the length of a header in 8 little-endian bytes, the header in JSON, and
// the tensors' bytes with no gaps.

const (
	maxHeaderBytes = 100_000_000 // the format's own limit
	metadataKey    = "__metadata__"
)

type tensorEntry struct {
	Type    string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

// elements are the types that others' files have: those of weights, and of PyTorch's counters and masks.
var elements = map[string]struct {
	size int
	read func([]byte) float32
}{
	"F32":  {4, nil},
	"F64":  {8, func(b []byte) float32 { return float32(math.Float64frombits(binary.LittleEndian.Uint64(b))) }},
	"BF16": {2, func(b []byte) float32 { return math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16) }},
	"F16":  {2, func(b []byte) float32 { return half.FromFP16(binary.LittleEndian.Uint16(b)) }},
	"I64":  {8, func(b []byte) float32 { return float32(int64(binary.LittleEndian.Uint64(b))) }},
	"U8":   {1, func(b []byte) float32 { return float32(b[0]) }},
	"BOOL": {1, func(b []byte) float32 { return float32(b[0]) }},
}

// floatBytes views floats as their bytes. Every processor that Gyre runs on is little-endian, as
// the format is.
func floatBytes(f []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(f))), 4*len(f))
}

// holds reports whether a tensor of this shape has exactly n elements.
func holds(shape []int, n int) bool {
	if slices.ContainsFunc(shape, func(d int) bool { return d < 0 }) {
		return false
	}
	if slices.Contains(shape, 0) {
		return n == 0
	}
	for _, d := range shape { // divide, since a product could overflow
		if n%d != 0 {
			return false
		}
		n /= d
	}
	return n == 1
}

// encodeTensors returns a safetensors file in parts, which alias the tensors' data. Equal tensors
// give equal bytes.
func encodeTensors(tensors []Tensor) ([][]byte, error) {
	entries := make(map[string]tensorEntry, len(tensors))
	parts := make([][]byte, 1, 1+len(tensors))
	end := 0
	for _, t := range tensors {
		if _, taken := entries[t.Name]; taken || t.Name == metadataKey {
			return nil, fmt.Errorf("the tensor name %q is taken", t.Name)
		}
		if !holds(t.Shape, len(t.Data)) {
			return nil, fmt.Errorf("tensor %q has shape %v but %d values", t.Name, t.Shape, len(t.Data))
		}
		entries[t.Name] = tensorEntry{"F32", append([]int{}, t.Shape...), [2]int{end, end + 4*len(t.Data)}}
		parts = append(parts, floatBytes(t.Data))
		end += 4 * len(t.Data)
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return nil, err
	}
	for len(header)%8 != 0 { // aligns the data for readers that map the file
		header = append(header, ' ')
	}
	parts[0] = append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	return parts, nil
}

// decodeTensors returns copies of a safetensors file's tensors, in the order of their data.
func decodeTensors(file []byte) ([]Tensor, error) {
	header, body, ok := cutSized(file)
	if !ok || len(header) > maxHeaderBytes {
		return nil, errors.New("the header's length is out of range")
	}
	var entries map[string]tensorEntry
	if err := json.Unmarshal(header, &entries); err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	delete(entries, metadataKey)

	tensors := make([]Tensor, 0, len(entries))
	for name, e := range entries {
		tensors = append(tensors, Tensor{Name: name, Shape: e.Shape})
	}
	slices.SortFunc(tensors, func(a, b Tensor) int {
		x, y := entries[a.Name].Offsets, entries[b.Name].Offsets
		return cmp.Or(slices.Compare(x[:], y[:]), cmp.Compare(a.Name, b.Name))
	})
	at := 0
	for i := range tensors {
		t := &tensors[i]
		e := entries[t.Name]
		element, known := elements[e.Type]
		if !known {
			return nil, fmt.Errorf("tensor %q has type %q, which cannot be read", t.Name, e.Type)
		}
		end, size := e.Offsets[1], element.size
		if e.Offsets[0] != at || end < at || end > len(body) || (end-at)%size != 0 || !holds(e.Shape, (end-at)/size) {
			return nil, fmt.Errorf("tensor %q of shape %v does not fit at bytes %v", t.Name, e.Shape, e.Offsets)
		}
		if t.Data = make([]float32, (end-at)/size); element.read == nil {
			copy(floatBytes(t.Data), body[at:end])
		}
		for i := 0; element.read != nil && i < len(t.Data); i++ {
			t.Data[i] = element.read(body[at+i*size:])
		}
		at = end
	}
	if at != len(body) {
		return nil, fmt.Errorf("%d bytes belong to no tensor", len(body)-at)
	}
	return tensors, nil
}

// cutSized splits off a leading part that is preceded by its length in 8 bytes.
func cutSized(b []byte) (part, rest []byte, ok bool) {
	if len(b) < 8 {
		return nil, nil, false
	}
	n, b := binary.LittleEndian.Uint64(b), b[8:]
	if n > uint64(len(b)) {
		return nil, nil, false
	}
	return b[:n], b[n:], true
}
