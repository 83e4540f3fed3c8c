package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/gyre/gyre/internal/sys/shell"
)

// printable escapes control characters, so that names from a user's files cannot drive the terminal.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// A table is rows of users' text, in columns.
type table []string

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = strings.Join(strings.Fields(printable(cell)), " ")
	}
	*t = append(*t, strings.Join(cells, "\t")+"\n")
}

func (t table) String() string {
	var padded, text strings.Builder
	columns := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(columns, strings.Join(t, "")) // a Builder takes all
	_ = columns.Flush()
	for line := range strings.Lines(padded.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}

// shellWord quotes a path, so that a command that holds it can be pasted into a shell.
func shellWord(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return shell.Words(path)
}

// invocation is how the user can run this command again.
func invocation() string {
	if !strings.Contains(os.Args[0], "go-build") {
		return shellWord(os.Args[0])
	}
	// `go run` builds into a folder of that name.
	if _, err := os.Stat("cmd/gyre"); err == nil {
		return "go run ./cmd/gyre"
	}
	return "gyre"
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func formatRate(rate float64) string {
	switch {
	case rate >= 1e6:
		return fmt.Sprintf("%.2fM", rate/1e6)
	case rate >= 1e4:
		return fmt.Sprintf("%.1fk", rate/1e3)
	default:
		return fmt.Sprintf("%.0f", rate)
	}
}

func formatDuration(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
