package order

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// wide is a row width at which 4,096 rows is the threshold and a block has four rows.
const wide = 4096

func epochRows(e Epoch, batch int) []int32 {
	rows := make([]int32, e.rows)
	for start := 0; start < e.rows; start += batch {
		total := min(batch, e.rows-start)
		e.Fill(rows[start:start+total], start, total, 0)
	}
	return rows
}

// The order is part of the checkpoint format: these values must never change.
func TestGolden(t *testing.T) {
	for _, c := range []struct {
		rows, width int
		seed        uint64
		epoch       int
		want        string
	}{
		{10, 4, 0, 0, "[8 2 4 9 3] e4c92d4f"},
		{1437, 64, 42, 3, "[268 1416 68 625 233] 0bb3dc93"},
		{4096, wide, 1, 0, "[2240 3999 3176 3724 1388] d2bd00f3"},
		{4097, wide, 1, 0, "[3940 552 4058 1612 1097] 883d39d9"},
		{300_001, 64, 7, 2, "[254860 275099 203954 254882 63307] 4f33ab80"},
	} {
		rows := epochRows(New(c.rows, c.width, c.seed, c.epoch), 256)
		if got := fmt.Sprintf("%v %08x", rows[:5], crc32.ChecksumIEEE(fmt.Append(nil, rows))); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	var held []int
	for row, h := 0, NewHoldout(0.2, 1); row < 30; row++ {
		if h.Next() {
			held = append(held, row)
		}
	}
	if got, want := fmt.Sprint(held), "[0 8 12 17 21 27]"; got != want {
		t.Errorf("held out: got %q", got)
	}
}

func TestEveryRowOnceAndSlicesAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.OneOf(rapid.IntRange(1, 300), rapid.IntRange(4000, 10_000)).Draw(t, "rows")
		width := rapid.SampledFrom([]int{1, wide, 3000, 1 << 16, 1 << 25}).Draw(t, "width")
		batch := rapid.IntRange(20, 700).Draw(t, "batch")
		e := New(n, width, rapid.Uint64().Draw(t, "seed"), rapid.IntRange(0, 99).Draw(t, "epoch"))
		rows := epochRows(e, batch)
		seen := make([]bool, n)
		for _, row := range rows {
			if seen[row] {
				t.Fatalf("row %d comes twice", row)
			}
			seen[row] = true
		}
		start := rapid.IntRange(0, (n-1)/batch).Draw(t, "index") * batch
		total := min(batch, n-start)
		offset := rapid.IntRange(0, total).Draw(t, "offset")
		part := make([]int32, rapid.IntRange(0, total-offset).Draw(t, "length"))
		if e.Fill(part, start, total, offset); !slices.Equal(part, rows[start+offset:][:len(part)]) {
			t.Fatalf("a slice differs from its place in the whole batch")
		}
	})
}

func TestLargestDataSetStaysInRange(t *testing.T) {
	e, rows := New(math.MaxInt32, 1, 1, 0), make([]int32, 4096)
	for _, start := range []int{0, math.MaxInt32 - len(rows)} {
		if e.Fill(rows, start, len(rows), 0); slices.Min(rows) < 0 || slices.Max(rows) == math.MaxInt32 {
			t.Errorf("rows from %d to %d", slices.Min(rows), slices.Max(rows))
		}
	}
}

func TestSmallPermutationsAreEven(t *testing.T) {
	const epochs = 2400
	counts := map[[4]int32]int{}
	for epoch := range epochs {
		counts[[4]int32(epochRows(New(4, 1, 9, epoch), 4))]++
	}
	for order, n := range counts {
		if len(counts) != 24 || n < 60 || n > 140 {
			t.Errorf("%v, one of %d orders, came %d times in %d", order, len(counts), n, epochs)
		}
	}
}

// For ten classes, batches drawn at random have a chi-squared statistic of 9 on average.
func TestSortedFileGivesMixedBatches(t *testing.T) {
	const classes, batch, samples = 10, 256, 200
	for _, n := range []int{60_000, 1_000_000, 50_000_000} {
		e, rows, sum := New(n, 64, 3, 0), make([]int32, batch), 0.0
		for i := range samples {
			e.Fill(rows, (n/batch-1)*i/(samples-1)*batch, batch, 0)
			var counts [classes]float64
			for _, row := range rows {
				counts[int(row)*classes/n]++
			}
			for _, count := range counts {
				const expected = float64(batch) / classes
				sum += (count - expected) * (count - expected) / expected
			}
		}
		if mean := sum / samples; mean > 13 {
			t.Errorf("%d rows: chi-squared is %.1f on average", n, mean)
		}
	}
}

func TestRankReadsItsOwnShareOfBlocks(t *testing.T) {
	const n, batch = 40_000, 256
	for _, world := range []int{2, 3, 8} {
		e, rows, blocks := New(n, 1024, 5, 0), make([]int32, batch/world), map[int32]bool{}
		for start := 0; start+batch <= n; start += batch {
			e.Fill(rows, start, batch, len(rows))
			for _, row := range rows {
				blocks[row/int32(e.blockRows)] = true
			}
		}
		if share := float64(len(blocks)*e.blockRows) / n; share > 1.1/float64(world) {
			t.Errorf("one of %d ranks reads %.2f of the blocks", world, share)
		}
	}
}

func TestHoldoutKeepsToItsFraction(t *testing.T) {
	for _, fraction := range []float64{0, 0.01, 0.07, 0.2, 1.0 / 3, 0.5, 0.9} {
		h, held := NewHoldout(fraction, 4), 0
		for row := 1; row <= 1000; row++ {
			if h.Next() {
				held++
			}
			if math.Abs(float64(held)-fraction*float64(row)) > 1.5 {
				t.Fatalf("%v: %d of %d rows are held out", fraction, held, row)
			}
		}
	}
}
