package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gyre/gyre/internal/fault"
)

// Load reads the checkpoint at path or, if path is a run's folder, the latest one there. It checks
// every file against its checksum, and is safe while a run writes to the folder.
func Load(path string) (*Checkpoint, error) {
	dir, err := Latest(path)
	for err == nil {
		c, readErr := decode(dirReader(dir))
		if readErr == nil {
			return c, nil
		}
		// A live run retires a checkpoint only after it has published a later one.
		tried := dir
		if dir, err = Latest(path); err == nil && dir == tried {
			return nil, unreadable(dir, readErr)
		}
	}
	return nil, err
}

// Latest returns the directory of the latest checkpoint in a run's folder, or path itself if that
// is one checkpoint. The error wraps [ErrNone] if there is none.
func Latest(path string) (string, error) {
	dirs, err := candidates(path)
	if err != nil {
		return "", err
	}
	return dirs[len(dirs)-1], nil
}

// Best is like [Latest], for the checkpoint with the lowest score.
func Best(path string) (string, error) {
	dirs, err := candidates(path)
	if err != nil {
		return "", err
	}
	var scores []float64
	for _, dir := range dirs {
		m, err := readManifest(dirReader(dir))
		if err != nil {
			if _, statErr := os.Lstat(dir); errors.Is(statErr, fs.ErrNotExist) {
				return Best(path) // a live run has retired it
			}
			return "", unreadable(dir, err)
		}
		scores = append(scores, float64(m.Score))
	}
	return dirs[ranking(scores)[0]], nil
}

// candidates returns at least one checkpoint directory that path may mean, the latest last.
func candidates(path string) ([]string, error) {
	entries, err := list(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Inputf("%w in %s: there is no such folder", ErrNone, path)
	case err != nil:
		return nil, fault.Inputf("cannot read checkpoints: %w; give a run's folder, or one checkpoint's", err)
	case len(entries) == 0 && isCheckpoint(path):
		return []string{path}, nil
	case len(entries) == 0:
		return nil, fault.Inputf("%w in %s; give a run's folder, or one checkpoint's", ErrNone, path)
	}
	dirs := make([]string, len(entries))
	for i, e := range entries {
		dirs[i] = filepath.Join(path, e.String())
	}
	return dirs, nil
}

// isCheckpoint reports whether dir is a checkpoint, or what is left of one.
func isCheckpoint(dir string) bool {
	for _, name := range []string{manifestFile, weightsFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return true
		}
	}
	return false
}

func unreadable(dir string, cause error) error {
	if errors.Is(cause, errNewer) || errors.Is(cause, fs.ErrPermission) {
		return fault.Inputf("cannot read the checkpoint %s: %w", dir, cause)
	}
	return fault.Inputf("%w %s: %w; restore it, or move it away to use an earlier one", ErrDamaged, dir, cause)
}

func dirReader(dir string) reader {
	return func(name string, limit int64) ([]byte, error) {
		path := filepath.Join(dir, name)
		switch info, err := os.Stat(path); {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%s is missing", name)
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("%s is not a plain file", name)
		case info.Size() > limit:
			return nil, fmt.Errorf("%s has %d bytes, more than %d", name, info.Size(), limit)
		}
		return os.ReadFile(path)
	}
}
