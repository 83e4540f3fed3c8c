package checkpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/gyre/gyre/internal/fault"
)

// scratchPrefix starts the name of a checkpoint that is being written or removed. Readers never
// look at these, and the folder's next owner clears them away.
const scratchPrefix = ".gyre-scratch-"

// Options say how a run's folder is opened.
type Options struct {
	// Resume accepts a folder that already holds checkpoints.
	Resume bool
	// Keep is the number of best checkpoints that are kept besides the latest.
	Keep int
}

// A Store is the one owner of a run's folder. It is safe for concurrent use.
type Store struct {
	dir     string
	keep    int
	disk    disk
	created bool

	mu   sync.Mutex
	lock *os.File // nil once closed
}

// Open claims a run's folder, and creates it if needed. It refuses one that cannot be written, one
// that another run is using and, unless o.Resume is set, one that holds checkpoints.
func Open(dir string, o Options) (*Store, error) {
	_, err := os.Stat(dir)
	s := &Store{dir: dir, keep: o.Keep, disk: osDisk{}, created: errors.Is(err, fs.ErrNotExist)}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, unwritable(dir, err)
	}
	if s.lock, err = os.Open(dir); err != nil {
		return nil, unwritable(dir, err)
	}
	if err := s.claim(o.Resume); err != nil {
		return nil, errors.Join(err, s.unlock())
	}
	return s, nil
}

func (s *Store) claim(resume bool) error {
	// The kernel drops the lock when its owner dies. Any other error means that the file system
	// cannot lock a directory, as on NFS, and the run goes on without.
	if err := syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return fault.Inputf("another run is writing to %s; wait for it, or choose another folder", s.dir)
	}
	entries, err := list(s.dir)
	switch {
	case err != nil:
		return unwritable(s.dir, err)
	case len(entries) == 0 && isCheckpoint(s.dir):
		return fault.Inputf("%s holds a saved model, and is not a run's folder; give the folder above it, or a new one", s.dir)
	case len(entries) > 0 && !resume:
		return fault.Inputf("%s holds the checkpoints of another run; resume it (--resume), or choose another folder", s.dir)
	}
	if err := s.disk.Mkdir(filepath.Join(s.dir, scratchName())); err != nil {
		return unwritable(s.dir, err)
	}
	return unwritable(s.dir, s.clearScratch())
}

func unwritable(dir string, err error) error {
	if err == nil {
		return nil
	}
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return fault.Inputf("cannot write to the output folder %s: %w", dir, err)
}

func scratchName() string { return scratchPrefix + rand.Text() }

func (s *Store) clearScratch() error {
	found, err := os.ReadDir(s.dir)
	for _, f := range found {
		if strings.HasPrefix(f.Name(), scratchPrefix) {
			err = errors.Join(err, s.disk.RemoveAll(filepath.Join(s.dir, f.Name())))
		}
	}
	return err
}

// Close gives the folder up. It removes the folder if Open made it and it is still empty.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil
	}
	err := s.clearScratch()
	if s.created {
		_ = os.Remove(s.dir) // fails, as it should, unless the folder is empty
	}
	return errors.Join(err, s.unlock())
}

func (s *Store) unlock() error {
	// Closing alone would leave the lock with a child that is between fork and exec.
	_ = syscall.Flock(int(s.lock.Fd()), syscall.LOCK_UN)
	err := s.lock.Close()
	s.lock = nil
	return err
}

// Save writes c durably, applies retention, and returns c's directory. Whatever fails, and at
// whatever moment the process dies, each checkpoint in the folder is whole.
func (s *Store) Save(c *Checkpoint) (string, error) {
	name, err := stage(s.disk, s.dir, c)
	if err != nil {
		return "", err
	}
	return s.Publish(name)
}

// Stage is the first half of a save, for a process that does not own the folder: it writes c
// durably under a hidden name, which it returns for [Store.Publish].
func Stage(dir string, c *Checkpoint) (string, error) { return stage(osDisk{}, dir, c) }

func stage(d disk, dir string, c *Checkpoint) (string, error) {
	name := scratchName()
	path := filepath.Join(dir, name)
	if err := writeDir(d, path, c); err != nil {
		_ = d.RemoveAll(path) // frees a full disk; if it fails, the folder's owner tries again
		return "", fmt.Errorf("saving the checkpoint of step %d in %s: %w", c.Step, dir, err)
	}
	return name, nil
}

func writeDir(d disk, path string, c *Checkpoint) error {
	if c.Step < 0 {
		return errors.New("the step is negative")
	}
	files, err := c.files()
	if err != nil {
		return err
	}
	if err := d.Mkdir(path); err != nil {
		return err
	}
	for _, f := range files {
		if err := writeFile(d, filepath.Join(path, f.name), f.parts); err != nil {
			return err
		}
	}
	return d.SyncDir(path)
}

// Publish is the second half of a save: it makes a staged checkpoint visible in one rename,
// applies retention, and returns the checkpoint's directory.
func (s *Store) Publish(staged string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	path, err := s.publish(staged)
	if err != nil {
		return "", fmt.Errorf("publishing a checkpoint in %s: %w", s.dir, err)
	}
	return path, nil
}

func (s *Store) publish(staged string) (string, error) {
	if s.lock == nil {
		return "", fs.ErrClosed
	}
	if !strings.HasPrefix(staged, scratchPrefix) || filepath.Base(staged) != staged {
		return "", fmt.Errorf("%q is not the name of a staged checkpoint", staged)
	}
	from := filepath.Join(s.dir, staged)
	m, err := readManifest(dirReader(from))
	if err != nil {
		return "", err
	}
	entries, err := list(s.dir)
	if err != nil {
		return "", err
	}
	next := entry{step: m.Step}
	if len(entries) > 0 {
		switch last := entries[len(entries)-1]; {
		case last.step > next.step:
			return "", fmt.Errorf("step %d is before the latest, %s", next.step, last)
		case last.step == next.step:
			next.repeat = last.repeat + 1
		}
	}
	path := filepath.Join(s.dir, next.String())
	if err := s.disk.Rename(from, path); err != nil {
		return "", err
	}
	// The new checkpoint must be durable before an old one goes.
	if err := s.disk.SyncDir(s.dir); err != nil {
		return "", err
	}
	return path, s.retire(append(entries, next))
}

// retire removes all but the latest and the best checkpoints. One that cannot be read is left for
// its owner to look at.
func (s *Store) retire(entries []entry) error {
	var dirs []string
	var scores []float64
	for _, e := range entries {
		dir := filepath.Join(s.dir, e.String())
		if m, err := readManifest(dirReader(dir)); err == nil {
			dirs, scores = append(dirs, dir), append(scores, float64(m.Score))
		}
	}
	for i, kept := range retained(scores, s.keep) {
		if kept {
			continue
		}
		// It leaves in one durable rename, so that a crash cannot leave half of it in view.
		scratch := filepath.Join(s.dir, scratchName())
		if err := s.disk.Rename(dirs[i], scratch); err != nil {
			return err
		}
		if err := s.disk.SyncDir(s.dir); err != nil {
			return err
		}
		if err := s.disk.RemoveAll(scratch); err != nil {
			return err
		}
	}
	return nil
}
