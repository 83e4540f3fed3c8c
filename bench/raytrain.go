package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"github.com/gyre/gyre/internal/proctree"
)

const (
	exitTarget, firstRayStepTarget, rayMemoryTarget = 12, 40, 5 // times better than Ray Train
	// maxRayRounds keeps the run short, since each of Ray's takes a minute.
	maxRayRounds = 3
	sampleEvery  = 250 * time.Millisecond
)

// A whole is what a command took from its start to its exit.
type whole struct{ seconds, firstStep, mebibytes, loss float64 }

// timeWhole runs a contestant. Its memory is the peak of the sum over all of its processes, in which a
// page that several share counts once.
func timeWhole(command *exec.Cmd) (w whole, err error) {
	began, ended, peak := time.Now(), make(chan struct{}), make(chan float64)
	go func() {
		most := 0.0
		for ticks := time.Tick(sampleEvery); ; {
			select {
			case <-ticks:
				most = max(most, descendantsMiB())
			case <-ended:
				peak <- max(most, 1)
				return
			}
		}
	}()
	done, err := follow(command, func(e event) {
		if e.Event == "group" {
			w.firstStep = time.Since(began).Seconds()
		} else if e.FirstStep > 0 {
			w.firstStep = time.UnixMicro(int64(e.FirstStep * 1e6)).Sub(began).Seconds()
		}
	})
	w.seconds, w.loss = time.Since(began).Seconds(), done.Loss
	close(ended)
	w.mebibytes = <-peak
	return w, err
}

func descendantsMiB() (sum float64) {
	proportional := regexp.MustCompile(`(?m)^Pss:\s*(\d+) kB`)
	for _, pid := range proctree.Below(os.Getpid()) {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		if match := proportional.FindSubmatch(text); match != nil {
			kib, _ := strconv.ParseFloat(string(match[1]), 64)
			sum += kib / 1024
		}
	}
	return sum
}

// rayTrain races Ray Train on a million rows of Parquet.
func (b *bench) rayTrain(ctx context.Context) error {
	w := tabular
	w.rows = 1_000_000
	w = b.shrunk(w)
	path, _, err := w.write(b.scratch)
	if err != nil {
		return err
	}
	rows := []Row{
		{Name: "start to exit", Unit: "s", Target: Target{Ratio: exitTarget}},
		{Name: "start to the first step", Unit: "s", Target: Target{Ratio: firstRayStepTarget}},
		{Name: "memory", Unit: "peak MiB", Target: Target{Ratio: rayMemoryTarget}},
	}
	for range min(b.Rounds, maxRayRounds) {
		command, err := b.train(ctx, append(w.flags(b.Workers), path, "--label", "y", "--model", "mlp:"+w.hidden, "--threads", "1")...)
		if err := cmp.Or(err, os.RemoveAll(os.Getenv("GYRE_CACHE"))); err != nil { // so that each round reads the file
			return err
		}
		ours, err := timeWhole(command)
		if err != nil {
			return err
		}
		theirs, err := timeWhole(b.peers.python(ctx, openBLAS, "ray_train.py", w.peerFlags(path, b.Workers)...))
		if err := cmp.Or(err, b.checkLosses(ours.loss, theirs.loss, "Ray Train")); err != nil {
			return err
		}
		for i, pair := range [][2]float64{{ours.seconds, theirs.seconds}, {ours.firstStep, theirs.firstStep}, {ours.mebibytes, theirs.mebibytes}} {
			rows[i].Ours, rows[i].Theirs = append(rows[i].Ours, pair[0]), append(rows[i].Theirs, pair[1])
		}
	}
	for _, row := range rows {
		row.Name, row.Peer, row.Lower = "a million rows of Parquet, "+row.Name, "Ray Train", true
		b.add(row)
	}
	return nil
}
