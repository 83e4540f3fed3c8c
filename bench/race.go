package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// An event is a line of `gyre train --json`, or of the peer's like it.
type event struct {
	Event   string  `json:"event"`
	Step    int64   `json:"step"`
	Rate    float64 `json:"rows_per_s"`
	Loss    float64 `json:"loss"`
	Sum     float64 `json:"sum"`
	Hash    string  `json:"weights_sha256"`
	Workers []struct {
		PID int `json:"pid"`
	} `json:"workers"`
}

// follow runs a contestant, hands each of its events to handle, and returns the last.
func follow(command *exec.Cmd, handle func(event)) (last event, err error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.StdoutPipe()
	if err != nil {
		return last, err
	}
	if err := command.Start(); err != nil {
		return last, err
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if json.Unmarshal(lines.Bytes(), &last) == nil { // gloo prints lines of its own
			handle(last)
		}
	}
	if err = command.Wait(); err == nil && last.Event != "done" {
		err = fmt.Errorf("its last event is %q", last.Event)
	}
	if err != nil {
		return last, fmt.Errorf("%s: %w\n%s", command, err, stderr.Bytes())
	}
	return last, nil
}

// train returns a `gyre train` command that writes to an empty folder.
func (b *bench) train(ctx context.Context, args ...string) (*exec.Cmd, error) {
	out := filepath.Join(b.scratch, "run")
	command := exec.CommandContext(ctx, b.gyre, append([]string{"train", "--json", "--out", out}, args...)...)
	command.Env = b.environ()
	return command, os.RemoveAll(out)
}

// environ keeps the commands away from the user's own cache, token and cluster.
func (b *bench) environ() []string {
	return append(os.Environ(), "HOME="+b.scratch, "GYRE_CACHE="+filepath.Join(b.scratch, "cache"), "GYRE_ADDRESS=", "GYRE_TOKEN=", "GYRE_TOKEN_FILE=")
}

// race trains a workload with Gyre and with PyTorch by turns, so that both meet the same noise.
func (b *bench) race(ctx context.Context, w workload) error {
	w.rows = max(w.rows/b.shrink, 4*rowsPerWorker)
	parquetPath, rawPath := filepath.Join(b.scratch, "rows.parquet"), filepath.Join(b.scratch, "rows.f32")
	if err := w.write(parquetPath, rawPath); err != nil {
		return err
	}
	for _, workers := range []int{1, 2} {
		shared := strings.Fields(fmt.Sprintf("--workers %d --batch %d --epochs %d", workers, workers*rowsPerWorker, w.epochs))
		var ours, theirs, ratios samples
		for range b.rounds {
			gyre, err := b.train(ctx, append(shared, parquetPath, "--label", "y", "--model", "mlp:"+w.hidden, "--threads", "1")...)
			if err != nil {
				return err
			}
			our, err := follow(gyre, func(event) {})
			if err != nil {
				return err
			}
			their, err := follow(w.peer(ctx, rawPath, shared), func(event) {})
			if err != nil {
				return err
			}
			// They start from other weights and shuffle otherwise, and a seed alone moves the loss by half.
			if !(math.Abs(math.Log2(our.Loss/their.Loss)) < 1) {
				return fmt.Errorf("%s: the contestants did not do the same work: Gyre's loss is %g, and PyTorch's %g", w.name, our.Loss, their.Loss)
			}
			ours, theirs, ratios = append(ours, our.Rate), append(theirs, their.Rate), append(ratios, our.Rate/their.Rate)
		}
		b.report.row(fmt.Sprintf("%s, workers: %d, rows/s, beside PyTorch", w.name, workers), ours.show(0), theirs.show(0), ratios.show(2),
			fmt.Sprintf("at least %.1f", w.target), ratios.median() >= w.target)
	}
	return nil
}

func (w workload) peer(ctx context.Context, rawPath string, shared []string) *exec.Cmd {
	return python(ctx, "ddp.py", append([]string{
		"--data", rawPath, "--rows", fmt.Sprint(w.rows), "--widths", fmt.Sprintf("%d,%s,%d", w.inputs, w.hidden, classes),
	}, shared...)...)
}

// python returns the command that runs one of the peers' scripts, at its best on one thread.
func python(ctx context.Context, script string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "bench/peers/python", append([]string{"bench/peers/" + script}, args...)...)
	// Variables such as OPENBLAS_CORETYPE could hold the peer to slower kernels.
	command.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OPENBLAS_") })
	// Left to itself, glibc hands each large tensor back to the kernel and faults it in again.
	command.Env = append(command.Env, "OMP_NUM_THREADS=1", "MALLOC_MMAP_THRESHOLD_=33554432", "MALLOC_TRIM_THRESHOLD_=4294967296")
	return command
}
