package checkpoint

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"

	"github.com/gyre/gyre/internal/jsonfloat"
)

// An entry is a checkpoint's name in a run's folder. A step that is saved again, say once at an
// interrupt and once after its validation, gets a new name: replacing a directory is not atomic.
type entry struct {
	step   int64
	repeat int
}

var entryPattern = regexp.MustCompile(`^step-(\d+)(?:\.(\d+))?$`)

func (e entry) String() string {
	if e.repeat == 0 {
		return fmt.Sprintf("step-%08d", e.step)
	}
	return fmt.Sprintf("step-%08d.%d", e.step, e.repeat)
}

// list returns the checkpoints of a run's folder, the latest last.
func list(dir string) ([]entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, f := range found {
		match := entryPattern.FindStringSubmatch(f.Name())
		if match == nil {
			continue
		}
		// A number that fails to parse gives an entry of another name, which is passed over.
		var e entry
		e.step, _ = strconv.ParseInt(match[1], 10, 64)
		e.repeat, _ = strconv.Atoi(match[2])
		if e.String() == f.Name() {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.step, b.step), cmp.Compare(a.repeat, b.repeat))
	})
	return entries, nil
}

// ranking orders the indices of scores, which are oldest first, from best to worst. Of equal
// scores the older wins. Those that are not finite come last, and there the newer wins.
func ranking(scores []float64) []int {
	var finite, rest []int
	for i, score := range scores {
		if jsonfloat.Float(score).Finite() {
			finite = append(finite, i)
		} else {
			rest = append(rest, i)
		}
	}
	slices.SortStableFunc(finite, func(a, b int) int { return cmp.Compare(scores[a], scores[b]) })
	slices.Reverse(rest)
	return append(finite, rest...)
}

// retained marks the latest and the best keep of scores, which are oldest first.
func retained(scores []float64, keep int) []bool {
	marks := make([]bool, len(scores))
	for place, i := range ranking(scores) {
		marks[i] = place < keep || i == len(scores)-1
	}
	return marks
}
