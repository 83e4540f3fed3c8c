package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer"
)

const (
	// plainInterval is the longest silence, while steps go on, when there is no terminal for a bar.
	plainInterval = 5 * time.Second
	maxBarWidth   = 30
	eraseLine     = "\r\x1b[K"
)

// display shows a run to a person: a line for each epoch and, below them on a terminal, a bar.
type display struct {
	out      *os.File
	terminal bool
	bar      string
	lastLine time.Time

	begun                 bool
	elapsed               time.Duration // since the first step
	firstStep, step, goal int64
	rate                  float64

	downloadBegan time.Time // zero if none is under way
	firstBytes    int64
}

func newDisplay(out *os.File) *display {
	return &display{out: out, terminal: term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb"}
}

func (d *display) event(e gyre.Event) {
	switch e.Kind {
	case gyre.EventAccepted:
		d.linef("%s is on the cluster", e.JobID)
	case gyre.EventDownload:
		d.download(e.Download)
	case gyre.EventGroup:
		d.downloadBegan = time.Time{} // this event may have overtaken the end of a download
		if !d.begun {
			d.begun, d.firstStep = true, e.Step+1
			line := "training on " + counted(int64(len(e.PIDs)), "worker")
			if nodes := slices.Compact(slices.Clone(e.Nodes)); len(nodes) > 1 {
				line += ", on " + counted(int64(len(nodes)), "node")
			}
			d.linef("%s", line)
		}
		e.Step++
		d.advance(e)
	case gyre.EventProgress:
		d.advance(e)
		if !d.terminal && time.Since(d.lastLine) >= plainInterval {
			d.linef("%s", d.status())
		}
	case gyre.EventReport:
		d.advance(e)
		line := fmt.Sprintf("epoch %d  %s", e.Epoch, formatMetrics(e.Metrics))
		if !d.terminal {
			line += "  (" + d.status() + ")"
		}
		d.linef("%s", line)
	case gyre.EventNote:
		d.linef("%s", e.Message)
	case gyre.EventOutput:
		d.linef("rank %d: %s", e.Rank, e.Message)
	}
}

func (d *display) advance(e gyre.Event) {
	d.step, d.goal, d.rate, d.elapsed = e.Step, e.TotalSteps, e.RowsPerSecond, e.Elapsed
	if d.terminal {
		d.drawBar(d.step, d.goal, d.status())
	}
}

// drawBar replaces the last line of a terminal. A goal of 0 is not known.
func (d *display) drawBar(done, goal int64, status string) {
	columns, _, err := term.GetSize(int(d.out.Fd()))
	if err != nil || columns <= 0 {
		columns = 80
	}
	// A line that wrapped could not be erased, so the last column stays free.
	d.bar = status
	if width := min(maxBarWidth, columns-len(d.bar)-4); width >= 5 && goal > 0 {
		filled := int(int64(width) * min(done, goal) / goal)
		d.bar = "[" + strings.Repeat("=", filled) + strings.Repeat(" ", width-filled) + "] " + d.bar
	} else {
		d.bar = d.bar[:min(len(d.bar), columns-1)]
	}
	d.write(eraseLine + d.bar)
}

// status says how far the run is, how fast it goes, and how long it has left.
func (d *display) status() string {
	if d.goal == 0 {
		return fmt.Sprintf("step %d", d.step)
	}
	status := fmt.Sprintf("%d%%, step %d/%d", 100*d.step/d.goal, d.step, d.goal)
	if done := d.step - d.firstStep; done > 0 && d.rate > 0 {
		left := time.Duration(float64(d.elapsed) * float64(d.goal-d.step) / float64(done))
		status += fmt.Sprintf(", %s rows/s, %s left", formatRate(d.rate), formatDuration(left))
	}
	return status
}

// linef prints a line above the bar.
func (d *display) linef(format string, args ...any) {
	line := printable(fmt.Sprintf(format, args...)) + "\n"
	if d.bar != "" {
		line = eraseLine + line + d.bar
	}
	d.write(line)
	d.lastLine = time.Now()
}

func (d *display) clearBar() {
	if d.bar != "" {
		d.write(eraseLine)
		d.bar = ""
	}
}

// write ignores errors: a closed terminal is no reason to stop training.
func (d *display) write(text string) { _, _ = d.out.WriteString(text) }

func (d *display) summary(job gyre.Job, r gyre.Result) {
	line := fmt.Sprintf("done: %s, %s", counted(int64(r.Epochs), "epoch"), counted(r.Steps, "step"))
	if r.RowsPerSecond > 0 {
		line += ", " + formatRate(r.RowsPerSecond) + " rows/s"
	}
	d.linef("%s  %s", line, formatMetrics(r.Metrics))
	if r.Verdict != "" {
		d.linef("time: %s", r.Verdict)
	}
	if r.Checkpoint == "" {
		return
	}
	d.linef("checkpoint: %s", r.Checkpoint)
	if r.Latest != r.Checkpoint {
		d.linef("that one did best in validation, and has the scores above; the latest is %s", r.Latest)
	} else if r.Best != r.Checkpoint && r.Best != "" {
		d.linef("lowest loss: %s", r.Best)
	}
	if advice := temporaryFolderAdvice(r); advice != "" {
		d.linef("%s", advice)
		return
	}
	if _, text := r.Metrics["perplexity"]; text {
		d.linef("to generate: %s generate %s%s --prompt TEXT", invocation(), shellWord(r.Checkpoint), chatFlag(r))
		return
	}
	line = fmt.Sprintf("to predict: %s predict %s %s", invocation(), shellWord(r.Checkpoint),
		shellWord(cmp.Or(job.ValidationPath, job.TrainPath, "DATA")))
	if job.Edges != "" {
		line += " --edges " + shellWord(job.Edges)
	}
	if job.NoHeader {
		line += " --no-header"
	}
	if job.Encoding != "" {
		line += " --encoding " + shellWord(job.Encoding)
	}
	d.linef("%s", line)
}

// temporaryFolderAdvice says how to get a checkpoint that is in a submitted command's working directory, or returns "".
func temporaryFolderAdvice(r gyre.Result) string {
	if path, _ := filepath.Abs(r.Checkpoint); r.JobID == "" || storage.IsURL(r.Checkpoint) ||
		client.InWorkspace(path) == "" {
		return ""
	}
	return fmt.Sprintf("that folder ends with this command; to fetch the head's copy: gyre job checkpoint %s FOLDER",
		r.JobID)
}

func (d *display) detached(job gyre.Job, r gyre.Result) {
	line := fmt.Sprintf("to follow it and get its checkpoints: %s job attach %s", invocation(), r.JobID)
	if job.Address != "" {
		line += " --address " + shellWord(job.Address)
	}
	d.linef("%s", line)
}

func formatMetrics(metrics map[string]float64) string {
	// The training metrics come first, and each loss before its companions.
	order := []string{"loss", "accuracy", "perplexity", "val_loss"}
	place := func(name string) int {
		if i := slices.Index(order, name); i >= 0 {
			return i
		}
		return len(order)
	}
	var parts []string
	for _, name := range slices.SortedFunc(maps.Keys(metrics), func(a, b string) int {
		return cmp.Or(place(a)-place(b), strings.Compare(a, b))
	}) {
		metric, _, _ := strings.Cut(name, "/") // a label may follow
		isShare := strings.HasSuffix(strings.TrimSuffix(metric, "_std"), "accuracy")
		if isShare && metrics[name] <= 1 { // a script may report a percentage
			parts = append(parts, fmt.Sprintf("%s %.2f%%", name, 100*metrics[name]))
		} else {
			parts = append(parts, fmt.Sprintf("%s %#.4g", name, metrics[name]))
		}
	}
	return strings.Join(parts, "  ")
}

// chatFlag is for a model that has learned from examples, and has a chat template.
func chatFlag(r gyre.Result) string {
	if stored, err := checkpoint.Skim(context.Background(), r.Checkpoint); err == nil {
		d, err := trainer.Describe(&stored.Checkpoint)
		if err == nil && d.Schema.HasChat() && d.Schema.Sequences() > 0 {
			return " --chat"
		}
	}
	return ""
}
