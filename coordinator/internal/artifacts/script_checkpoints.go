package artifacts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/archive"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/sys/atomicfile"
	"github.com/gyre/gyre/proto"
)

// A script's checkpoint is a folder of the script's own files, inside the head's folder for its job. Its parts are
// gathered under stagingFolder, and it appears whole by a rename.
const (
	stagingFolder = ".staging"
	resumedName   = "checkpoint-0-0"
	plainName     = "checkpoint-%d-%d" // by generation and number
	shardedName   = plainName + "-sharded"
)

// A Part is the files that one rank has sent for a script's checkpoint, in a temporary folder.
type Part struct{ temp string }

func (p Part) files() string { return filepath.Join(p.temp, "received") }

// Remove deletes whatever is left of the part's temporary folder.
func (p Part) Remove() { _ = os.RemoveAll(p.temp) }

// ReceivePart unpacks the zip of a part. Unless it fails, the caller must call [Part.Remove].
func (d *Dir) ReceivePart(ctx context.Context, content io.Reader) (Part, error) {
	temp, err := d.newTempDir()
	if err != nil {
		return Part{}, err
	}
	part := Part{temp}
	if err := archive.Receive(ctx, content, part.files(), archive.Checkpoint); err != nil {
		part.Remove()
		return Part{}, err
	}
	return part, nil
}

// AddPart moves a part into its checkpoint, durably. It returns the checkpoint's path, or "" while the parts of other
// ranks are missing. Adding a part again does no harm. A script's mistake gives an error that matches [fault.ErrInput].
func (f *Folder) AddPart(part Part, r *proto.PublishRequest, by core.Publisher) (string, error) {
	format, index, count := plainName, 0, 1
	if r.GetSharded() {
		format, index, count = shardedName, by.Rank, by.WorldSize
	}
	name := fmt.Sprintf(format, r.GetGeneration(), r.GetNumber())
	final, staging := filepath.Join(f.path, name), filepath.Join(f.path, stagingFolder, name)
	own, stepFile := filepath.Join(staging, strconv.Itoa(index)), staging+".step"

	f.assembling.Lock()
	defer f.assembling.Unlock()
	if _, err := os.Stat(final); err == nil {
		return final, nil
	}
	if err := os.MkdirAll(staging, 0o777); err != nil {
		return "", err
	}
	if r.GetSharded() && r.GetHasStep() {
		if err := checkStep(stepFile, r.GetStep()); err != nil {
			return "", err
		}
	}
	if err := errors.Join(os.RemoveAll(own), os.Rename(part.files(), own)); err != nil {
		return "", err
	}
	if all, err := os.ReadDir(staging); err != nil || len(all) < count {
		// The script may delete its own copy as soon as this returns.
		return "", cmp.Or(err, atomicfile.SyncTree(own),
			atomicfile.Sync(staging), atomicfile.Sync(filepath.Dir(staging)), atomicfile.Sync(f.path))
	}
	if err := mergeParts(staging, count, filepath.Join(part.temp, "merged"), final); err != nil {
		return "", err
	}
	return final, errors.Join(os.RemoveAll(staging), os.RemoveAll(stepFile))
}

// mergeParts links the files of all parts into the free path merged, and renames that to final.
func mergeParts(staging string, count int, merged, final string) error {
	for index := range count {
		if err := linkTree(merged, filepath.Join(staging, strconv.Itoa(index)),
			fmt.Sprint(protocol.ConflictsFolder, index)); err != nil {
			return err
		}
	}
	if all, err := os.ReadDir(merged); err != nil || len(all) == 0 {
		return cmp.Or(err, fault.Inputf("no rank's part has a file"))
	}
	return renameDurably(merged, final)
}

// checkStep refuses a part whose step differs from that of the earlier parts, which the file at path records.
func checkStep(path string, step int64) error {
	own := strconv.FormatInt(step, 10)
	theirs, _ := os.ReadFile(path)
	if len(theirs) == 0 {
		return os.WriteFile(path, []byte(own), 0o666)
	} else if string(theirs) != own {
		return fault.Inputf(
			"this part is of step %s, and another rank's is of step %s; "+
				"every rank must report every sharded checkpoint", own, theirs)
	}
	return nil
}

// missingShards returns an error message if some rank has not sent its part of a generation's last sharded checkpoint,
// and otherwise "".
func (f *Folder) missingShards(generation uint64, ranks int) string {
	last := func(dir string) (most int) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			var g uint64
			var number int
			if _, err := fmt.Sscanf(entry.Name(), shardedName, &g, &number); err == nil && g == generation {
				most = max(most, number)
			}
		}
		return most
	}
	staged := last(filepath.Join(f.path, stagingFolder))
	if staged <= last(f.path) {
		return ""
	}
	parts := filepath.Join(f.path, stagingFolder, fmt.Sprintf(shardedName, generation, staged))
	var missing []int
	for rank := range ranks {
		if _, err := os.Stat(filepath.Join(parts, strconv.Itoa(rank))); err != nil {
			missing = append(missing, rank)
		}
	}
	return fmt.Sprintf("the command succeeded, but its last sharded checkpoint lacks the parts of ranks %v; "+
		"every rank must report every sharded checkpoint. The other parts are on the head, in %s", missing, parts)
}

// linkTree hard-links a folder's files into another. A file that is already there with other content goes into the
// subfolder conflicts.
func linkTree(to, from, conflicts string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.MkdirAll(filepath.Join(to, name), 0o777)
		} else if err := os.Link(filepath.Join(from, name), filepath.Join(to, name)); !errors.Is(err, fs.ErrExist) {
			return err
		}
		ours, err := filestore.NameOf(filepath.Join(to, name))
		if theirs, otherErr := filestore.NameOf(filepath.Join(from, name)); otherErr != nil ||
			err == nil && ours == theirs {
			return otherErr
		}
		path := filepath.Join(to, conflicts, name)
		return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.Link(filepath.Join(from, name), path))
	})
}

// takeResumed puts the checkpoint to resume from, if there is one, into the folder, and returns its new path. It is the
// job's seed, or another job's checkpoint.
func (f *Folder) takeResumed(from string) (_ string, err error) {
	staged, final := filepath.Join(f.path, stagingFolder, resumedName), filepath.Join(f.path, resumedName)
	switch {
	case f.cfg.Seed != "":
		err = archive.Unpack(f.ctx, f.cfg.Seed, staged, archive.Checkpoint)
	case from != "":
		err = linkTree(staged, from, "")
	default:
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("taking the checkpoint to resume from: %w", err)
	}
	return final, renameDurably(staged, final)
}

// Prune deletes a script's older checkpoints, except for the latest and the previous one.
func (f *Folder) Prune(latest, previous string) {
	newest, err := os.Stat(latest)
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(f.path)
	for _, entry := range entries {
		path := filepath.Join(f.path, entry.Name())
		if path == latest || path == previous || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if info, err := entry.Info(); err == nil && !info.ModTime().After(newest.ModTime()) {
			f.dir.discard(path)
		}
	}
}
