package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"

	"github.com/gyre/gyre/internal/kernel"
)

// samples are one figure's values, a round each.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

// show gives the median and the range, with so many decimals.
func (s samples) show(decimals int) string {
	return fmt.Sprintf("%.*f (%.*f to %.*f)", decimals, s.median(), decimals, slices.Min(s), decimals, slices.Max(s))
}

// A report is a Markdown table that grows as figures come in.
type report struct {
	out    io.Writer
	missed int
}

func (r *report) heading(rounds int) {
	processor := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		processor = string(match[1])
	}
	_, _ = fmt.Fprintf(r.out, "%s, %d cores, %s kernels, %s. Medians of %d rounds, with their range.\n\n"+
		"| Figure | Gyre | Beside it | Ratio | Target |\n|---|---|---|---|---|\n",
		processor, runtime.NumCPU(), kernel.Name(), runtime.Version(), rounds)
}

func (r *report) row(figure, ours, theirs, ratio, target string, met bool) {
	if !met {
		r.missed++
		target += " MISSED"
	}
	_, _ = fmt.Fprintf(r.out, "| %s | %s | %s | %s | %s |\n", figure, ours, theirs, ratio, target)
}
