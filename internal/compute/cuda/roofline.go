package cuda

import (
	"maps"
	"slices"
	"strings"
)

// A Card has the peak rates of a model of GPU, from NVIDIA's data sheet.
type Card struct {
	// Bandwidth is in GB/s. The others are dense TFLOP/s, and fp16 is as fast as bf16.
	Bandwidth, Float32, TF32, BF16 float64
	// Memory is the MiB that the driver reports.
	Memory int64
}

// Cards are by name. The A100 is that of 80 GB. It, the H100 and the H200 are the SXM modules.
var Cards = map[string]Card{
	"A10":  {600, 31.2, 62.5, 125, 23028},
	"A100": {2039, 19.5, 156, 312, 81920},
	"H100": {3350, 67, 494.5, 989, 81559},
	"H200": {4800, 67, 494.5, 989, 143771},
	"L4":   {300, 30.3, 60, 121, 23034},
	"L40S": {864, 91.6, 183, 362, 46068},
}

// leastLaunch is about the time that the smallest kernel takes in a CUDA graph, in seconds.
const leastLaunch = 2e-6

// Seconds is the roofline model's time for some launches. Each takes as long as its bytes or its operations need at the
// card's peak rates, whichever is longer.
func (c Card) Seconds(launches []Launch) (seconds float64) {
	for _, l := range launches {
		rate := c.Float32
		switch l.Precision {
		case TF32:
			rate = c.TF32
		case BF16, FP16:
			rate = c.BF16
		}
		seconds += max(float64(l.Bytes)/c.Bandwidth/1e9, float64(l.Operations)/rate/1e12, leastLaunch)
	}
	return seconds
}

// CardNames lists the cards for a message.
func CardNames() string { return strings.Join(slices.Sorted(maps.Keys(Cards)), ", ") }
