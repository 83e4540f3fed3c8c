package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gyre/gyre/internal/hf/hub"
)

func TestADownloadIsShown(t *testing.T) {
	p := hub.Progress{Model: "hf://a/b", Done: 50e6, Total: 100e6}
	if got := downloadStatus(
		p,
		20e6,
		2*time.Second,
	); got != "50%, 50.0 MB, 10.0 MB/s, "+formatDuration(
		5*time.Second,
	)+" left" {
		t.Errorf("got %q", got)
	}
	const line = "downloading hf://a/b (100.0 MB)\n"
	bar := eraseLine + "[" + strings.Repeat("=", 15) + strings.Repeat(" ", 15) + "] 50%, 50.0 MB"
	for terminal, want := range map[bool]string{false: line, true: line + bar + eraseLine} {
		out, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		d := &display{out: out, terminal: terminal}
		d.download(p)
		d.download(hub.Progress{Ended: true})
		_ = out.Close()
		if got, _ := os.ReadFile(out.Name()); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
