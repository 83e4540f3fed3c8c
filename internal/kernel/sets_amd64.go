package kernel

import "golang.org/x/sys/cpu"

// supported lists the sets that this processor can run, best first.
func supported() []*set {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return []*set{&portable}
	case !x.HasAVX512F || !x.HasAVX512DQ:
		return []*set{&avx2, &portable}
	}
	return []*set{&avx512, &avx2, &portable}
}
