package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// An event is a line of `gyre train --json`. The baselines' scripts print the same form.
type event struct {
	Event string  `json:"event"`
	Step  int64   `json:"step"`
	Steps int64   `json:"steps"`
	JobID string  `json:"job_id"`
	Rate  float64 `json:"rows_per_s"`
	Loss  float64 `json:"loss"`
	Sum   float64 `json:"sum"`
	// FirstStep is when a baseline finished its first step, in Unix seconds.
	FirstStep float64 `json:"first_step"`
	Hash      string  `json:"weights_sha256"`
	// Recovery and Report are the seconds that a script took to train again after a fault, and to make a report.
	Recovery float64 `json:"recovery_s"`
	Report   float64 `json:"report_s"`
	// Way is how Transformers was run. TokensPerRow is the mean length of its timed rows, and Text what it generated.
	Way          string  `json:"way"`
	TokensPerRow float64 `json:"tokens_per_row"`
	Text         string  `json:"text"`
	Workers      []struct {
		PID int `json:"pid"`
	} `json:"workers"`
}

// follow runs a command, passes each of its events to handle, and returns the last.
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

// output runs a command, and reads the last line that it prints as JSON.
func output[T any](command *exec.Cmd, into *T) error {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if out = bytes.TrimSpace(out); err == nil {
		err = json.Unmarshal(out[bytes.LastIndexByte(out, '\n')+1:], into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, stderr.Bytes())
	}
	return nil
}

// train returns a `gyre train` command that writes to an empty folder.
func (b *bench) train(ctx context.Context, args ...string) (*exec.Cmd, error) {
	out := filepath.Join(b.scratch, "run")
	command := exec.CommandContext(ctx, b.Gyre,
		append([]string{"train", "--json", "--address", "local", "--out", out}, args...)...)
	command.Env = append(environ(b.scratch), userBase())
	return command, os.RemoveAll(out)
}

// environ keeps commands away from the user's own token and cluster.
func environ(scratch string) []string {
	return append(os.Environ(), "HOME="+scratch, "XDG_CACHE_HOME="+scratch, "GYRE_ADDRESS=", "GYRE_TOKEN=",
		"GYRE_TOKEN_FILE=", "GYRE_JOB_ID=", "RAY_ADDRESS=")
}

// userBase is the variable that lets a command under environ find what `pip install --user` has installed, such as
// PyTorch and NVIDIA's libraries.
func userBase() string {
	home, _ := os.UserHomeDir()
	return "PYTHONUSERBASE=" + cmp.Or(os.Getenv("PYTHONUSERBASE"), filepath.Join(home, ".local"))
}

const sampleEvery = 250 * time.Millisecond

// runStats describe a command from its start to its exit.
type runStats struct {
	event                         // its last
	seconds, firstStep, mebibytes float64
}

// timeCommand runs a command. Its memory is the peak of the PSS summed over its processes, so a shared page counts
// once.
func timeCommand(command *exec.Cmd) (w runStats, err error) {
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
	w.event, err = follow(command, func(e event) {
		if e.Event == "group" {
			w.firstStep = time.Since(began).Seconds()
		} else if e.FirstStep > 0 {
			w.firstStep = time.UnixMicro(int64(e.FirstStep * 1e6)).Sub(began).Seconds()
		}
	})
	w.seconds = time.Since(began).Seconds()
	close(ended)
	w.mebibytes = <-peak
	return w, err
}
