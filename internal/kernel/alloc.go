package kernel

import "unsafe"

// line is the number of float32 values in a cache line.
const line = 16

// Floats returns n zeros that start on a 64-byte boundary.
func Floats(n int) []float32 {
	buf := make([]float32, n+line-1)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) / 4 % line)
	return buf[skip : skip+n : skip+n]
}
