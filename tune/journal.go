package tune

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/observe/searchlog"
	"github.com/gyre/gyre/internal/sys/filelock"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/jobs"
)

// A journal stores a search's state, in the format of package searchlog.
type journal struct {
	target targetInfo
	file   *os.File
	folder *filelock.Folder
	searchlog.Header
	fresh bool  // this process began it
	err   error // of the write that failed; nothing may follow a part of a line
}

type entry = searchlog.Entry[trial, jobs.Metrics]

// fixedSettings returns the settings that a resume cannot change, of both the target and the search.
func (s *search) fixedSettings(target json.RawMessage) (settings map[string]json.RawMessage) {
	_ = json.Unmarshal(target, &settings)
	own := map[string]string{
		"search": s.Search, "seed": fmt.Sprint(s.Seed), "metric": s.Metric, "mode": s.Mode, "scheduler": s.Scheduler,
	}
	switch scheduler := s.scheduler.(type) {
	case asha, stoppingASHA:
		own["grace"], own["reduction"] = fmt.Sprint(s.Grace), fmt.Sprint(s.Reduction)
	case pbt:
		own["interval"], own["samples"] = fmt.Sprint(scheduler.interval), fmt.Sprint(s.Samples)
	}
	for key, space := range s.Params {
		own["the parameter "+key] = space.String()
	}
	for key, value := range own {
		settings[key], _ = json.Marshal(Value(value))
	}
	return settings
}

// openJournal locks the search's folder, and replays its journal.
func (s *search) openJournal(ctx context.Context, target targetInfo) (err error) {
	path := filepath.Join(s.StoragePath, searchlog.JournalFile)
	j := &journal{
		Header: searchlog.Header{
			Format: searchlog.Format, ID: strings.ToLower(rand.Text()[:8]), Settings: s.fixedSettings(target.settings),
			DataBytes: sizeOf(ctx, target.data),
		},
		target: target,
	}
	if err = os.MkdirAll(s.StoragePath, 0o777); err == nil {
		j.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	}
	if err != nil {
		return fault.Inputf("the search's folder cannot be written: %w", err)
	}
	defer func() {
		if s.journal = j; err != nil {
			j.close()
		}
	}()
	if j.folder, err = filelock.LockFolder(s.StoragePath); errors.Is(err, filelock.ErrInUse) {
		return fault.Inputf("another search is using %s; wait for it, or choose another folder", s.StoragePath)
	} else if err != nil {
		return err
	}
	_ = filelock.Lock(j.file) // shows the dashboard that the search is alive
	whole, err := s.replay(j)
	if err != nil {
		return err
	} else if err = j.file.Truncate(whole); err != nil || whole > 0 {
		return err
	}
	if saved, _ := fs.Glob(os.DirFS(s.StoragePath), "step-*/manifest.json"); len(s.files()) > 1 || saved != nil {
		_ = os.Remove(path)
		return fault.Inputf("%s has files such as a run or a search writes, but no %s; choose another folder",
			s.StoragePath, searchlog.JournalFile)
	}
	if target.pin != nil {
		if j.Pins, err = target.pin(ctx, s.Params); err != nil {
			_ = os.Remove(path)
			return err
		}
	}
	j.fresh = true
	return write(j, j.Header, true)
}

// sizeOf returns the bytes in some files, folders and globs, or 0 if this machine cannot see them all.
func sizeOf(ctx context.Context, paths []string) (sum int64) {
	for _, path := range paths {
		entry, err := storage.Stat(ctx, path)
		entries := []storage.Entry{entry}
		if err != nil {
			entries, _ = storage.Glob(ctx, path)
		}
		if len(entries) == 0 {
			return 0
		}
		for _, e := range entries {
			files := []storage.Object{e.Object}
			if e.Folder {
				files, _ = storage.Walk(ctx, e.Path, func(name string, _ bool) bool {
					return name[0] == '.' || name[0] == '_'
				})
			}
			for _, file := range files {
				sum += file.Size
			}
		}
	}
	return sum
}

// replay applies a journal's whole lines, and returns their size.
func (s *search) replay(j *journal) (int64, error) {
	begin := j.adopt
	taken := fault.Inputf("%s holds a search already; add --resume to go on with it, or choose another folder",
		s.StoragePath)
	if !s.Resume {
		begin = func(searchlog.Header) error { return taken }
	}
	size, err := searchlog.Read(j.file, begin, s.apply)
	if damage, damaged := errors.AsType[*searchlog.DamageError](err); damaged && s.Resume {
		return size, fault.Inputf("%w (%w); delete it and the lines after it to go on from there", damage, damage.Err)
	} else if errors.Is(err, fault.ErrInput) && !s.Resume || damaged {
		return size, taken
	}
	return size, err
}

func (j *journal) adopt(stored searchlog.Header) error {
	if j.DataBytes != stored.DataBytes && j.DataBytes > 0 && stored.DataBytes > 0 {
		return fault.Inputf(
			"cannot resume: the data has changed, from %d bytes to %d, so new trials would not compare with the "+
				"old; choose another folder", stored.DataBytes, j.DataBytes)
	}
	for _, key := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(j.Settings)),
		maps.Keys(stored.Settings)))) {
		now, was := string(j.Settings[key]), cmp.Or(string(stored.Settings[key]), string(j.target.oldDefaults[key]))
		if normalize := j.target.normalize; now != was &&
			(normalize == nil || normalize(key, now) != normalize(key, was)) {
			return fault.Inputf(
				"cannot resume with %s %.200s: the search has it %.200s; "+
					"give it the same settings, or choose another folder",
				key, cmp.Or(now, "unset"), cmp.Or(was, "unset"))
		}
	}
	j.Header = stored
	return nil
}

// write appends a line. A durable one is synced, and so survives a power cut.
func write[T searchlog.Header | entry](j *journal, value T, durable bool) error {
	if j.err != nil {
		return j.err
	}
	line, err := json.Marshal(value)
	if err == nil {
		_, err = j.file.Write(append(line, '\n'))
	}
	if err == nil && durable {
		err = j.file.Sync()
	}
	if err != nil {
		j.err = fmt.Errorf("storing the search's state: %w", err)
	}
	return j.err
}

func (j *journal) close() {
	_, _ = filelock.Release(j.file), j.folder.Unlock()
	j.folder = nil
}
