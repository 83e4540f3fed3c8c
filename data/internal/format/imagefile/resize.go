package imagefile

import "math"

// A tap says which pixels of a line make one pixel of the resized line.
type tap struct {
	first   int
	weights []int
	sum     int
}

// taps returns a triangle filter that widens as the line shrinks, so that every pixel counts.
// Lengths are in units of which an old pixel has 2*to and a new one 2*from.
func taps(from, to int) []tap {
	all, radius := make([]tap, to), 2*max(from, to)
	for i := range all {
		t, centre := &all[i], (2*i+1)*from
		t.first = max(centre-radius+to, 0) / (2 * to)
		for j := t.first; j < from && (2*j+1)*to < centre+radius; j++ {
			distance := (2*j+1)*to - centre
			weight := radius - max(distance, -distance)
			t.weights, t.sum = append(t.weights, weight), t.sum+weight
		}
	}
	return all
}

// pillowSum is what Pillow's weights for one pixel add up to, but for their rounding.
const pillowSum = 1 << 22

// pillowTaps returns Pillow's weights for count pixels of the resized line, from one on. The conversions keep products
// from being fused with sums on some processors.
func pillowTaps(from, to, start, count int, cubic bool) []tap {
	filter, radius := func(x float64) float64 { return max(1-x, 0) }, 1.0
	if cubic {
		filter, radius = catmullRom, 2
	}
	scale := float64(from) / float64(to)
	radius = float64(radius * max(scale, 1))
	all, inverse := make([]tap, count), 1/max(scale, 1)
	var weights []float64
	for i := range all {
		centre, sum := float64((float64(start+i)+0.5)*scale), 0.0
		first, end := max(int(centre-radius+0.5), 0), min(int(centre+radius+0.5), from)
		weights = weights[:0]
		for j := first; j < end; j++ {
			weight := filter(float64(math.Abs(float64(j)-centre+0.5) * inverse))
			weights, sum = append(weights, weight), sum+weight
		}
		all[i] = tap{first, make([]int, len(weights)), pillowSum}
		for j, weight := range weights {
			all[i].weights[j] = int(math.Round(weight / sum * pillowSum))
		}
	}
	return all
}

func catmullRom(x float64) float64 {
	switch {
	case x < 1:
		return float64((float64(1.5*x)-2.5)*x*x) + 1
	case x < 2:
		return float64((float64((float64((x-5)*x)+8)*x) - 4) * -0.5)
	}
	return 0
}

// A Target says how an image is brought to one size.
type Target struct {
	Height, Width int
	// Pillow, if it is set, takes the place of a plain stretch, and of laying the image over a background.
	Pillow *Pillow
}

// Pillow drops an image's alpha and resizes it as that library does, to the same bytes, and then crops its centre.
type Pillow struct {
	// The image's shorter side becomes ShorterSide or, if that is 0, the image is stretched to Height by Width. The
	// result must cover the target.
	ShorterSide, Height, Width int
	Cubic                      bool
	// RoundToEven rounds the crop's offsets to even, and not down.
	RoundToEven bool
}

func (p *Pillow) taps(from, shorter, stretched, kept int) []tap {
	to := stretched
	if p.ShorterSide > 0 {
		to = p.ShorterSide * from / shorter
	}
	start := (to - kept) / 2
	if p.RoundToEven && (to-kept)%4 == 3 {
		start++
	}
	return pillowTaps(from, to, start, kept, p.Cubic)
}

// Resize brings the image to a target, with antialiasing. A plain stretch is bilinear.
//
// A stored model must see the same pixels, on every processor. So this uses integers, and not x/image/draw, which
// filters in floating point and rounds differently.
func (m Image) Resize(to Target) Image {
	if p, shorter := to.Pillow, min(m.Height, m.Width); p != nil {
		down, across := p.taps(m.Height, shorter, p.Height, to.Height), p.taps(m.Width, shorter, p.Width, to.Width)
		return m.resample(down, across, 1)
	} else if to.Height == m.Height && to.Width == m.Width {
		return m
	}
	return m.resample(taps(m.Height, to.Height), taps(m.Width, to.Width), 256)
}

// resample filters across, and then down. Between the two, an intensity is kept in so many parts.
func (m Image) resample(down, across []tap, parts int) Image {
	top, last := down[0].first, down[len(down)-1]
	pitch, line := m.Width*m.Channels, len(across)*m.Channels
	narrow := make([]uint16, (last.first+len(last.weights)-top)*line)
	for y := range len(narrow) / line {
		filterLine(narrow[y*line:][:line], m.Pix[(top+y)*pitch:][:pitch], across, parts)
	}
	out, totals := newImage(len(down), len(across), m.Channels), make([]int, line)
	for y, t := range down {
		clear(totals)
		for i, weight := range t.weights {
			for x, v := range narrow[(t.first-top+i)*line:][:len(totals)] {
				totals[x] += weight * int(v)
			}
		}
		for x, total := range totals {
			out.Pix[y*line+x] = byte(quotient(total, t.sum*parts, 255))
		}
	}
	return out
}

func filterLine(dst []uint16, src []byte, across []tap, parts int) {
	round := func(total, sum int) uint16 { return uint16(quotient(total*parts, sum, 255*parts)) }
	for x := range across {
		t := &across[x]
		var r, g, b int
		if len(dst) == len(across) {
			for i, v := range src[t.first:][:len(t.weights)] {
				r += t.weights[i] * int(v)
			}
			dst[x] = round(r, t.sum)
			continue
		}
		at := 3 * t.first
		for _, weight := range t.weights {
			p := src[at : at+3 : at+3]
			r, g, b, at = r+weight*int(p[0]), g+weight*int(p[1]), b+weight*int(p[2]), at+3
		}
		dst[3*x], dst[3*x+1], dst[3*x+2] = round(r, t.sum), round(g, t.sum), round(b, t.sum)
	}
}

// quotient returns the nearest whole number from 0 to most.
func quotient(total, divisor, most int) int {
	if total = max(total+divisor>>1, 0); divisor == pillowSum {
		return min(total/pillowSum, most) // which is a shift
	}
	return min(total/divisor, most)
}
