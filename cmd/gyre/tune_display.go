package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/gyre/gyre/internal/observe/leaderboard"
	"github.com/gyre/gyre/tune"
)

const (
	boardRows   = 10
	redrawEvery = 100 * time.Millisecond
)

// A searchDisplay shows a search to a person: on a terminal a table that is redrawn, and elsewhere a line for each
// trial that ends.
type searchDisplay struct {
	*display
	folder string
	keys   []string
	last   tune.Progress
	trials map[int]tune.Trial
	began  time.Time
	waited string // the last reason that was printed
	drawn  int    // the lines that are to be erased
	drawAt time.Time
	// downloader is the trial whose download is shown, or 0.
	downloader int
}

func newSearchDisplay(d *display, cfg tune.Config) *searchDisplay {
	return &searchDisplay{
		display: d, folder: cfg.StoragePath, keys: slices.Sorted(maps.Keys(cfg.Params)), trials: map[int]tune.Trial{},
		began: time.Now(),
	}
}

// update reports whether the trial has just ended or paused.
func (b *searchDisplay) update(p tune.Progress) (halted bool) {
	t := p.Trial
	if p.Download != nil { // its bar takes the table's place
		b.write(b.erasure())
		if b.downloader = cmp.Or(b.downloader, t.ID); b.downloader == t.ID {
			b.download(*p.Download)
		}
		if b.downloadBegan.IsZero() {
			b.downloader = 0
		}
		return false
	} else if b.clearBar(); b.downloader == t.ID {
		b.downloader, b.downloadBegan = 0, time.Time{}
	}
	halted, news := t.State != tune.Running && !p.Earlier, t.State != b.trials[t.ID].State && !p.Earlier
	switch b.last, b.trials[t.ID] = p, t; {
	case p.Waiting != "":
		if p.Waiting != b.waited {
			b.write(b.erasure())
			b.linef("waiting: %s", p.Waiting)
		}
		b.waited = p.Waiting
	case b.terminal && (news || time.Since(b.drawAt) >= redrawEvery):
		b.redraw()
	case !b.terminal && halted && t.State == tune.Failed:
		b.linef("trial %d of %d failed  %s: %s", t.ID, p.Total, b.params(t), t.Error)
	case !b.terminal && halted:
		b.linef("trial %d of %d %s after %s  %s  %s", t.ID, p.Total, t.State, counted(int64(t.Reports), "report"),
			b.score(t), b.params(t))
	}
	return halted
}

func (b *searchDisplay) score(t tune.Trial) string {
	if value, given := t.Metrics[b.last.Metric]; given {
		return formatMetrics(map[string]float64{b.last.Metric: value})
	}
	return ""
}

func (b *searchDisplay) params(t tune.Trial) string {
	var parts []string
	for _, key := range b.keys {
		parts = append(parts, key+"="+short(t.Params[key]))
	}
	return strings.Join(parts, " ")
}

func short(v tune.Value) string {
	if f := v.Float(); f != math.Trunc(f) && !math.IsNaN(f) {
		return strconv.FormatFloat(f, 'g', 4, 64)
	}
	return fmt.Sprintf("%.60s", v)
}

func (b *searchDisplay) table(trials []tune.Trial) string {
	var rows table
	rows.row(slices.Concat([]string{"trial", "state", "reports", b.last.Metric}, b.keys)...)
	for _, t := range trials {
		cells := []string{
			strconv.Itoa(t.ID), string(t.State), strconv.Itoa(t.Reports), strings.TrimPrefix(b.score(t), b.last.Metric),
		}
		for _, key := range b.keys {
			cells = append(cells, short(t.Params[key]))
		}
		rows.row(cells...)
	}
	return rows.String()
}

func tally(trials []tune.Trial) string {
	counts := map[tune.State]int{}
	for _, t := range trials {
		counts[t.State]++
	}
	var parts []string
	for _, state := range []tune.State{tune.Finished, tune.Stopped, tune.Failed, tune.Paused, tune.Running} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return strings.Join(parts, ", ")
}

// redraw shows the best trials, and below them some that are running.
func (b *searchDisplay) redraw() {
	columns, lines, err := term.GetSize(int(b.out.Fd()))
	if err != nil || columns <= 0 {
		columns, lines = 80, 24
	}
	standing := func(t tune.Trial) leaderboard.Standing {
		return leaderboard.Standing{
			Trial: t.ID, Reports: t.Reports, Score: leaderboard.Score(t.Metrics, b.last.Metric, b.last.Mode),
			Failed: t.State == tune.Failed,
		}
	}
	all := slices.SortedFunc(maps.Values(b.trials), func(x, y tune.Trial) int {
		return leaderboard.Compare(standing(x), standing(y))
	})
	var shown []tune.Trial
	for i, t := range all {
		if (i < boardRows || t.State == tune.Running) && len(shown) < min(2*boardRows, lines-4) {
			shown = append(shown, t)
		}
	}
	text := fmt.Sprintf("%s of %s, in %s\n%s", tally(all), counted(int64(b.last.Total), "trial"),
		formatDuration(time.Since(b.began)), b.table(shown))
	screen := b.erasure()
	for line := range strings.Lines(text) {
		// a line that wrapped could not be erased
		screen, b.drawn = screen+clip(strings.TrimSuffix(line, "\n"), columns-1)+"\n", b.drawn+1
	}
	b.write(screen)
	b.drawAt = time.Now()
}

func (b *searchDisplay) erasure() (code string) {
	if b.drawn > 0 {
		code, b.drawn = fmt.Sprintf("\r\x1b[%dA\x1b[J", b.drawn), 0
	}
	return code
}

// clip cuts a line to so many columns of a terminal.
func clip(line string, columns int) string {
	for i, r := range line {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns--
		}
		if columns--; columns < 0 {
			return line[:i]
		}
	}
	return line
}

func (b *searchDisplay) summary(r tune.Result) {
	b.clearBar()
	if b.write(b.erasure()); len(r.Trials) == 0 {
		return
	}
	b.write(b.table(r.Trials[:min(len(r.Trials), boardRows)]))
	b.linef("%s in %s: %s", counted(int64(len(r.Trials)), "trial"), formatDuration(time.Since(b.began)),
		strings.Replace(tally(r.Trials), "running", "unfinished", 1))
	if last := r.Trials[len(r.Trials)-1]; last.State == tune.Failed && b.terminal {
		b.linef("trial %d failed: %s", last.ID, last.Error)
	}
	b.linef("results: %s", filepath.Join(b.folder, "results.csv"))
	if r.Best == nil {
		return
	}
	b.linef("best: trial %d  %s  %s", r.Best.ID, b.score(*r.Best), b.params(*r.Best))
	if _, err := os.Stat(filepath.Join(r.Best.Checkpoint, "model.safetensors")); err == nil && r.Best.Checkpoint != "" {
		b.linef("to predict: %s predict %s DATA", invocation(), shellWord(r.Best.Checkpoint))
	} else if r.Best.Checkpoint != "" {
		b.linef("checkpoint: %s", r.Best.Checkpoint)
	} else if r.Best.JobID != "" {
		b.linef("it reported no checkpoint; for what it wrote in its working folder: %s job outputs %s DIR",
			invocation(), shellWord(r.Best.JobID))
	}
}
