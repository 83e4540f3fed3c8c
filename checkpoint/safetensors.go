package checkpoint

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/gyre/gyre/internal/compute/piece"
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

type metadata struct {
	Pieces string `json:"gyre_pieces"`
}

var errHeaderLength = errors.New("the header's length is out of range")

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

// A listedPiece is an entry of the list, in a shard's metadata, of all the model's tensors in their order.
// The file has each one's values flat, if it has any.
type listedPiece struct {
	Name  string      `json:"name"`
	Shape []int       `json:"shape"`
	Piece piece.Piece `json:"piece"`
}

// encodeTensors returns a safetensors file in parts, which alias the tensors' data. Equal tensors
// give equal bytes.
func encodeTensors(tensors []Tensor) ([][]byte, error) {
	var pieces []listedPiece
	stored, parts := slices.Clone(tensors), make([][]byte, 1, 1+len(tensors))
	for i, t := range tensors {
		if !t.Piece.Whole() {
			stored[i].Shape, pieces = []int{len(t.Data)}, append(pieces, listedPiece{t.Name, t.Shape, t.Piece})
		} else if !holds(t.Shape, len(t.Data)) {
			return nil, fmt.Errorf("tensor %q has shape %v but %d values", t.Name, t.Shape, len(t.Data))
		}
		parts = append(parts, floatBytes(t.Data))
	}
	if len(pieces) > 0 && len(pieces) < len(tensors) {
		return nil, errors.New("some tensors are pieces, and some are not")
	}
	var err error
	parts[0], err = encodeHeader(stored, pieces)
	return parts, err
}

// encodeHeader reads only the tensors' names and shapes.
func encodeHeader(tensors []Tensor, pieces []listedPiece) ([]byte, error) {
	entries, end := make(map[string]json.RawMessage, len(tensors)), 0
	for _, t := range tensors {
		if _, taken := entries[t.Name]; taken || t.Name == metadataKey {
			return nil, fmt.Errorf("the tensor name %q is taken", t.Name)
		}
		size := 4 * sizeOf(t.Shape)
		entries[t.Name], _ = json.Marshal(tensorEntry{"F32", append([]int{}, t.Shape...), [2]int{end, end + size}})
		end += size
	}
	if pieces != nil {
		list, _ := json.Marshal(pieces)
		entries[metadataKey], _ = json.Marshal(metadata{string(list)})
	}
	header, err := json.Marshal(entries)
	for len(header)%8 != 0 { // aligns the data for readers that map the file
		header = append(header, ' ')
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), err
}

// A storedTensor is a tensor as a header describes it. It has no Data.
type storedTensor struct {
	Tensor
	dtype
	typeName       string
	offset, values int
}

func (t storedTensor) bytes() int64 { return int64(t.values) * int64(t.size) }

// decodeHeader returns a file's tensors in the order of their data. bytes is the size of all the data.
func decodeHeader(header []byte, bytes int) ([]storedTensor, error) {
	var entries map[string]tensorEntry
	var extra struct {
		Metadata metadata `json:"__metadata__"`
	}
	if err := json.Unmarshal(header, &entries); err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	delete(entries, metadataKey)
	var pieces []listedPiece
	order := map[string]int{}
	if _ = json.Unmarshal(header, &extra); extra.Metadata.Pieces != "" { // others' metadata may be anything
		if err := json.Unmarshal([]byte(extra.Metadata.Pieces), &pieces); err != nil || len(pieces) != len(entries) {
			return nil, errors.New("header: the list of pieces does not match the tensors")
		}
	}
	for i, p := range pieces {
		order[p.Name] = i
	}
	names := slices.SortedFunc(maps.Keys(entries), func(a, b string) int {
		x, y := entries[a].Offsets, entries[b].Offsets
		return cmp.Or(slices.Compare(x[:], y[:]), cmp.Compare(order[a], order[b]), cmp.Compare(a, b))
	})
	tensors, at := make([]storedTensor, len(names)), 0
	for i, name := range names {
		e := entries[name]
		dtype, known := dtypes[e.Type]
		if !known {
			return nil, fmt.Errorf("tensor %q has type %q, which cannot be read", name, e.Type)
		}
		end, size := e.Offsets[1], dtype.size
		if e.Offsets[0] != at || end < at || end > bytes || (end-at)%size != 0 || !holds(e.Shape, (end-at)/size) {
			return nil, fmt.Errorf("tensor %q of shape %v does not fit at bytes %v", name, e.Shape, e.Offsets)
		}
		t := storedTensor{Tensor{Name: name, Shape: e.Shape}, dtype, e.Type, at, (end - at) / size}
		if pieces != nil {
			t.Shape, t.Piece = pieces[i].Shape, pieces[i].Piece
			if size := sizeOf(t.Shape); pieces[i].Name != name || size < 1 || !holds(t.Shape, size) ||
				t.Piece.Whole() || !t.Piece.Fits(t.values, size) {
				return nil, fmt.Errorf("the piece of tensor %q does not fit its shape", name)
			}
		}
		tensors[i], at = t, end
	}
	if at != bytes {
		return nil, fmt.Errorf("%d bytes belong to no tensor", bytes-at)
	}
	return tensors, nil
}

// decodeTensors returns copies of a safetensors file's tensors, in the order of their data.
func decodeTensors(file []byte) ([]Tensor, error) {
	header, body, ok := cutSized(file)
	if !ok || len(header) > maxHeaderBytes {
		return nil, errHeaderLength
	}
	stored, err := decodeHeader(header, len(body))
	if err != nil {
		return nil, err
	}
	tensors := make([]Tensor, len(stored))
	for i, t := range stored {
		t.Data = make([]float32, t.values)
		t.convert(t.Data, body[t.offset:])
		tensors[i] = t.Tensor
	}
	return tensors, nil
}

func sizeOf(shape []int) int {
	size := 1
	for _, length := range shape {
		size *= length
	}
	return size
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
