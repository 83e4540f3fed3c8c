package data

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestFoldersAndGlobs(t *testing.T) {
	dir := folder(t, map[string]string{
		"b.csv": "y,extra,X\n2,word,2\n", "a.csv": "x,y\n1,1\n", "c/deep/d.tsv": "x\ty\n3\t3\n", "empty.csv": "", "odd[1].csv": "x,y\n4,4\n",
		"README.md": "# Data", "README": "Data", "_SUCCESS": "", ".hidden/e.csv": "?", "_tmp.csv": "?", "notes.pdf": "?",
	})
	if err := os.Symlink(dir, filepath.Join(dir, "c", "loop")); err != nil {
		t.Fatal(err)
	}
	spec := Spec{Label: "y", Task: Regress, Normalize: "none"}
	for pattern, want := range map[string][]float32{"": {1, 2, 3, 4}, "*.csv": {1, 2, 4}, "**/*.tsv": {3}, "[ab].*": {1, 2}, "odd[1].csv": {4}} {
		wantSlice(t, pattern, all(t, fit(t, filepath.Join(dir, pattern), spec)).X, want)
	}
	wantNote(t, fit(t, dir, spec), "notes.pdf")
	wantSlice(t, "no extensions", all(t, fit(t, folder(t, map[string]string{"part-0": "x,y\n5,5\n", "README.txt": "Data"}), spec)).X, []float32{5})
}

func TestBadSources(t *testing.T) {
	dir := folder(t, map[string]string{"train.csv": "a,b,y\n1,2,0\n", "val.csv": "a,y\n1,1\n", "none/_SUCCESS": "", "j/rows.jsonl": "{}"})
	for src, want := range map[Source]string{
		{}:                                      "no data is given",
		{Path: filepath.Join(dir, "trian.csv")}: `trian.csv: no such file or directory; did you mean "train.csv"?`,
		{Path: filepath.Join(dir, "*.parquet")}: "no file matches",
		{Path: filepath.Join(dir, "none")}:      "no data file",
		{Path: filepath.Join(dir, "j")}:         "JSON is not supported",
		{Path: dir}:                             `val.csv: no column is named "b"`,
		{Path: dir, Format: "parquet"}:          "train.csv: the file does not end with a Parquet footer",
		{Path: dir, Format: "xml"}:              `the format is "xml"`,
		{Path: os.DevNull}:                      "not a regular file",
		{Path: "s3://bucket.invalid/rows.csv"}:  "URL is not supported",
	} {
		_, _, err := Fit(t.Context(), src, Spec{Label: "y"})
		wantBadInput(t, err, want)
	}
}

func TestBudget(t *testing.T) {
	text := func(s string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(s)} }
	machine := fstest.MapFS{"proc/meminfo": text("MemTotal: 9000000 kB\nMemAvailable:  4194304 kB\n")}
	group := fstest.MapFS{
		"proc/meminfo": machine["proc/meminfo"], "proc/self/cgroup": text("0::/pod/job\n"),
		"sys/fs/cgroup/pod/job/memory.max": text("max\n"),
		"sys/fs/cgroup/pod/memory.max":     text("1073741824\n"), "sys/fs/cgroup/pod/memory.current": text("1073741824\n"),
		"sys/fs/cgroup/pod/memory.stat": text("anon 536870912\ninactive_file 268435456\nactive_file 268435456\n"),
	}
	for _, c := range []struct {
		root  fstest.MapFS
		rows  int64
		width int
		fits  bool
	}{
		{machine, 10e6, 64, true}, {machine, 20e6, 64, false},
		{group, 1e6, 64, true}, {group, 2e6, 64, false},
		{fstest.MapFS{}, 200e6, 64, true}, {fstest.MapFS{}, 300e6, 64, false}, {fstest.MapFS{}, 1 << 62, 1, false},
	} {
		b := budget{root: c.root}
		if err := b.expect(c.rows, c.width); (err == nil) != c.fits {
			t.Errorf("%d rows of %d with %d bytes free: %v", c.rows, c.width, freeMemory(c.root), err)
		}
	}

	b := budget{root: machine}
	err := b.spend(1e6, 64)
	machine["proc/meminfo"] = text("MemAvailable: 1000 kB\n")
	if err != nil || b.spend(1, 64) == nil {
		t.Errorf("memory that others took while reading went unnoticed: %v", err)
	}
}
