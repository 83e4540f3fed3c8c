package bench

import "golang.org/x/sys/cpu"

// chains is the number of independent sums in a loop, which is enough to hide their latency.
const chains = 12

func fma512(loops int)
func fma256(loops int)

// multiplyAndAdd returns the number of operations that it has done.
func multiplyAndAdd(loops int) float64 {
	switch {
	case cpu.X86.HasAVX512F:
		fma512(loops)
		return float64(loops) * chains * 16 * 2
	case cpu.X86.HasAVX2 && cpu.X86.HasFMA:
		fma256(loops)
		return float64(loops) * chains * 8 * 2
	}
	return 0
}
