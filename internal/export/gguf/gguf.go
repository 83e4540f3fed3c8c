// Package gguf encodes the header of a GGUF file, version 3. The tensors' bytes follow it in their order, each with its
// [Padding].
package gguf

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// A Type is that of a tensor's elements.
type Type uint32

// The types that Gyre writes.
const (
	F32  Type = 0
	BF16 Type = 30
)

// The types of metadata.
const (
	typeUint32 uint32 = iota + 4
	typeInt32
	typeFloat32
	typeBool
	typeString
	typeArray
)

// A Header has metadata, and the list of tensors. The zero one is empty.
type Header struct {
	metadata, tensors   []byte
	keys, count, offset uint64
}

// add appends strings, and values of a fixed size.
func add(b []byte, values ...any) []byte {
	for _, v := range values {
		if s, isString := v.(string); isString {
			b = append(binary.LittleEndian.AppendUint64(b, uint64(len(s))), s...)
		} else {
			b, _ = binary.Append(b, binary.LittleEndian, v)
		}
	}
	return b
}

// Set adds a key that is new. Its value is an int, which is stored as a uint32, a float32, a bool, a string, or a slice
// of int32, float32 or string.
func (h *Header) Set(key string, value any) {
	b := add(h.metadata, key)
	switch v := value.(type) {
	case int:
		b = add(b, typeUint32, uint32(v))
	case float32:
		b = add(b, typeFloat32, v)
	case bool:
		b = add(b, typeBool, v)
	case string:
		b = add(b, typeString, v)
	case []int32:
		b = add(b, typeArray, typeInt32, uint64(len(v)), v)
	case []float32:
		b = add(b, typeArray, typeFloat32, uint64(len(v)), v)
	case []string:
		b = add(b, typeArray, typeString, uint64(len(v)))
		for _, s := range v {
			b = add(b, s)
		}
	default:
		panic(fmt.Sprintf("gguf: %s is a %T", key, value))
	}
	h.metadata, h.keys = b, h.keys+1
}

// AddTensor lists the next one. Its shape is row-major.
func (h *Header) AddTensor(name string, shape []int, t Type, bytes int) {
	h.tensors = add(h.tensors, name, uint32(len(shape)))
	for _, length := range slices.Backward(shape) {
		h.tensors = add(h.tensors, uint64(length))
	}
	h.tensors = add(h.tensors, t, h.offset)
	h.count, h.offset = h.count+1, h.offset+uint64(bytes+len(Padding(bytes)))
}

// Bytes returns all that comes before the first tensor.
func (h *Header) Bytes() []byte {
	const version = uint32(3)
	b := add([]byte("GGUF"), version, h.count, h.keys, h.metadata, h.tensors)
	return append(b, Padding(len(b))...)
}

// Padding returns what follows so many bytes, to align the next.
func Padding(bytes int) []byte {
	const alignment = 32
	return make([]byte, -bytes&(alignment-1))
}
