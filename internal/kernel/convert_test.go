package kernel

import (
	byteorder "encoding/binary"
	"math"
	"slices"
	"testing"
)

func TestConversions(t *testing.T) {
	values := awkward(100)
	eachSet(func() {
		for from := range values {
			x := values[from:min(from+from%23, len(values))]
			encoded, _ := byteorder.Append(nil, byteorder.LittleEndian, x)
			wide, got, want := make([]float64, len(x)), make([]float32, len(x)), make([]float32, len(x))
			Widen(wide, encoded)

			for i, v := range x {
				want[i] = float32(float64(v) - 0.1)
			}
			finite := new(Narrower).Narrow(got, wide, 0.1)
			sameBits(t, "Widen and Narrow", got, want)
			if finite == slices.ContainsFunc(want, func(v float32) bool { return isNaN(v) || math.IsInf(float64(v), 0) }) {
				t.Errorf("%s: Narrow says %v of %v", Name(), finite, want)
			}

			var fill, center, factor []float64
			for i, v := range wide {
				fill, center, factor = append(fill, float64(i)), append(center, float64(i)/3), append(factor, 1/float64(i+7))
				if math.IsNaN(v) {
					v = fill[i]
				}
				want[i] = float32((v - center[i]) * factor[i])
			}
			Standardize(got, x, fill, center, factor)
			sameBits(t, "Standardize", got, want)
		}
	})
}
