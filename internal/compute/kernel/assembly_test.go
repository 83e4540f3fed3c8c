package kernel

import (
	"fmt"
	"hash/crc32"
	"io"
	"testing"
)

// checkAssembly holds every set but the portable one to the checksum of what
// write prints. No processor runs both AVX2 and NEON, so they meet only here.
// The verb %x prints every bit of a number, and all NaNs alike.
func checkAssembly(t *testing.T, want uint32, write func(io.Writer)) {
	eachSet(func() {
		if active == &portable {
			return
		}
		sum := crc32.NewIEEE()
		write(sum)
		if got := sum.Sum32(); got != want {
			t.Errorf("on %s the checksum is %#x, want %#x", Name(), got, want)
		}
	})
}

func TestMatMulIgnoresArchitecture(t *testing.T) {
	team := newTeam(t, 1)
	checkAssembly(t, 0x577093b3, func(w io.Writer) {
		for seed := range 13 * 35 {
			r := seeded(seed)
			p := randomProduct(r, 1+seed%13, 1+seed/13, 1+r.IntN(12))
			// Products that underflow give denormals and zeros of either sign.
			scaleGo(p.a.Data, p.a.Data, []float32{1, 1, 0x1p-70, 0x1p-90}[seed%4])
			scaleGo(p.b.Data, p.b.Data, []float32{1, 1, 0x1p-70, 0x1p-90}[seed%4])
			c := p.result(team)
			for i := range p.c.Rows {
				_, _ = fmt.Fprintf(w, "%x", c[i*p.c.Stride:][:p.c.Cols])
			}
		}
	})
}

func TestElementwiseIgnoresArchitecture(t *testing.T) {
	x := awkward(2000)
	y, got := random(seeded(2), len(x)), make([]float32, len(x))
	checkAssembly(t, 0x879fe0d1, func(w io.Writer) {
		for _, f := range elementwiseCases {
			f.run(got, x, y)
			_, _ = fmt.Fprintf(w, "%x", got)
		}
	})
}
