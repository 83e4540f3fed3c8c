// Package python holds the Python package that Ray Train and Tune scripts import, for Gyre to put on a job's path.
package python

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gyre/gyre/internal/sys/atomicfile"
)

const (
	// OptOutVar names the variable that, if it is 0, keeps the package off a job's path.
	OptOutVar = "GYRE_RAY"
	// BinaryVar names the variable that has the gyre command for the package to run. The default is the one on PATH.
	BinaryVar = "GYRE_BINARY"
)

//go:embed gyre_ray/*.py gyre_ray/*/*.py gyre_ray/*/*/*.py gyre_ray/*/*/*/*.py
var files embed.FS

// Install writes the package, under the name ray, to a new folder inside dir, unless an earlier call has. It returns
// the entry for PYTHONPATH. Several processes may call it at once.
func Install(dir string) (string, error) {
	source, _ := fs.Sub(files, "gyre_ray")
	hash := sha256.New()
	_ = fs.WalkDir(source, ".", func(name string, _ fs.DirEntry, _ error) error {
		content, _ := fs.ReadFile(source, name)
		_, err := fmt.Fprintf(hash, "%s %d %s", name, len(content), content)
		return err
	})
	final := filepath.Join(dir, "python", fmt.Sprintf("%.8x", hash.Sum(nil)))
	installed := func() bool {
		_, err := os.Stat(final)
		return err == nil
	}
	if installed() {
		return final, nil
	}
	if err := write(source, final); err != nil && !installed() {
		return "", fmt.Errorf("writing Gyre's Python package: %w", err)
	}
	return final, nil
}

func write(source fs.FS, final string) error {
	if err := os.MkdirAll(filepath.Dir(final), 0o700); err != nil {
		return err
	}
	staged, err := os.MkdirTemp(filepath.Dir(final), ".part")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staged) }()
	if err := os.CopyFS(filepath.Join(staged, "ray"), source); err != nil {
		return err
	}
	if err := atomicfile.SyncTree(staged); err != nil {
		return err
	}
	return os.Rename(staged, final)
}
