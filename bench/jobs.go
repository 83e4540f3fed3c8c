package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
)

const (
	echoTarget       = 20  // times sooner than Ray
	tailMemoryTarget = 150 // MiB
)

// jobs measures the job server beside Ray's. In each pair, Gyre's figure is the first.
func (b *bench) jobs(ctx context.Context) error {
	var said strings.Builder
	command := exec.CommandContext(ctx, "bench/peers/python", "bench/peers/jobs.py", b.gyre, "--rounds", strconv.Itoa(b.rounds), "--shrink", strconv.Itoa(b.shrink))
	command.Env, command.Stderr = b.environ(), &said
	out, err := command.Output()
	var got struct {
		First  [2]float64
		Echoes [][2]float64
		Floods [2]struct{ Jobs, Lost, Rate float64 }
		Tails  [2]struct{ Bytes, Rate, Peak float64 }
	}
	if err == nil {
		err = json.Unmarshal(out, &got)
	}
	if err != nil {
		return fmt.Errorf("measuring the job servers: %w\n%s", err, &said)
	}

	var ours, theirs, ratios samples
	for _, pair := range got.Echoes {
		ours, theirs, ratios = append(ours, pair[0]), append(theirs, pair[1]), append(ratios, pair[1]/pair[0])
	}
	row, f := b.report.row, fmt.Sprintf
	floods, tails := got.Floods, got.Tails
	row("echo hi, POST to SUCCEEDED, s", ours.show(3), "Ray "+theirs.show(2), ratios.show(0), f("at least %d", echoTarget), ratios.median() >= echoTarget)
	row("the same, a head's first job", f("%.3f", got.First[0]), f("Ray %.2f", got.First[1]), f("%.0f", got.First[1]/got.First[0]), "", true)
	row(f("%.0f jobs from 50 clients, jobs a second", floods[0].Jobs), f("%.1f, %.0f lost", floods[0].Rate, floods[0].Lost),
		f("Ray %.1f, %.0f lost of %.0f", floods[1].Rate, floods[1].Lost, floods[1].Jobs), f("%.0f", floods[0].Rate/floods[1].Rate), "none lost", floods[0].Lost == 0)
	row(f("a log of %.0f MB written and tailed, MiB a second", tails[0].Bytes/1e6), f("%.0f", tails[0].Rate),
		f("Ray %.0f, on %.0f MB", tails[1].Rate, tails[1].Bytes/1e6), f("%.1f", tails[0].Rate/tails[1].Rate), "", true)
	row("peak MiB of the head's processes while it is tailed", f("%.0f", tails[0].Peak), f("Ray %.0f", tails[1].Peak), "", f("under %d", tailMemoryTarget), tails[0].Peak < tailMemoryTarget)
	return nil
}
