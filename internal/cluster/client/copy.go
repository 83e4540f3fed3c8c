package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/observe/runlog"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/proto"
)

// jobIDFile, in a copy's folder, holds the id of the job that it is a copy of.
const jobIDFile = ".gyre-job"

// errSkipped is for an event whose checkpoint has not been copied.
var errSkipped = errors.New("skipped")

// A Copy is a run's folder on the client's machine, which mirrors the one that the head keeps. Both apply the same
// retention, so a client that falls behind skips the dropped checkpoints and ends with the same ones.
type Copy struct {
	// Dir is by default the folder that the job's submitter named, if the head cannot see it.
	Dir string

	store       *checkpoint.Store
	record      *runlog.Recorder
	detached    bool // its job goes on
	lastStep    int64
	lastMark    []byte
	lastFetched string                 // its path on the head
	err         error                  // of the first save that failed
	warning     atomic.Pointer[string] // a failure to write the record, until the user has been told
}

// Place decides where a job's checkpoints go, if its spec names a folder on this machine. A head that can write there
// does so. Otherwise the head keeps its own folder, and Place returns the local copy, which the caller must close.
func (c *Client) Place(ctx context.Context, spec *proto.JobSpec) (*Copy, error) {
	dir := spec.GetStoragePath()
	if dir == "" || storage.IsURL(dir) {
		return nil, nil
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if InWorkspace(absolute) == "" { // a folder in there ends with the command
		if shared, err := c.shares(ctx, absolute); err != nil || shared {
			spec.StoragePath = absolute
			return nil, err
		}
	}
	spec.StoragePath, spec.CopyPath = "", absolute
	cp := &Copy{Dir: dir}
	earlier := cp.readJobID()
	if err := c.checkEnded(ctx, earlier, dir); err != nil {
		return nil, err
	}
	last, err := cp.open(ctx, spec.GetResume(), spec.GetKeep())
	if newer := new(checkpoint.Checkpoint); err == nil && earlier != "" && spec.GetResume() {
		// The job before may have gone on with no client to copy its checkpoints.
		var found bool
		if found, err = c.FetchInto(ctx, newer, earlier, ""); found && err == nil && cp.lacks(newer) {
			if last, err = newer, cp.recordEnded(ctx, c, earlier); err == nil {
				_, err = cp.save(ctx, newer)
			}
		}
		err = c.Explain(err)
	}
	if err == nil {
		cp.detached, err = spec.GetDetached(), cp.writeJobID(spec.GetId())
	}
	if err == nil && last != nil {
		content, _, packErr := protocol.Pack(last)
		if err = packErr; err == nil {
			spec.Seed, err = c.Send(ctx, content)
		}
	}
	if err != nil {
		_ = cp.Close()
		return nil, err
	}
	return cp, nil
}

// InWorkspace returns a path as it starts from the uploaded working directory of the command that this
// process is a part of, or "" if it is not in there.
func InWorkspace(absolute string) string {
	if root := os.Getenv(protocol.WorkingDirVar); root != "" {
		if path, err := filepath.Rel(root, absolute); err == nil && filepath.IsLocal(path) {
			return path
		}
	}
	return ""
}

// shares reports whether the head sees this machine's folder at the same path, and may write to it.
func (c *Client) shares(ctx context.Context, dir string) (bool, error) {
	for _, err := os.Stat(dir); err != nil && dir != filepath.Dir(dir); _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	probe, err := os.CreateTemp(dir, ".gyre-probe-")
	if err != nil {
		return false, nil // opening the copy will say what is wrong with the folder
	}
	defer func() { _, _ = probe.Close(), os.Remove(probe.Name()) }()
	answer, err := c.Sees(ctx, &proto.Name{Name: probe.Name()})
	return answer.GetYes(), c.Explain(err)
}

// open locks the folder, and returns its latest checkpoint if it has one.
func (cp *Copy) open(ctx context.Context, resume bool, keep int32) (last *checkpoint.Checkpoint, err error) {
	if cp.store, err = checkpoint.Open(ctx, cp.Dir, checkpoint.Options{Resume: resume, Keep: int(keep)}); err != nil {
		return nil, err
	}
	switch last, err = checkpoint.Load(ctx, cp.Dir); {
	case errors.Is(err, checkpoint.ErrNone):
		cp.lastStep = -1
	case err != nil:
		return nil, err
	default:
		cp.lastStep, cp.lastMark = last.Step, protocol.Mark(last.State)
	}
	return last, nil
}

func (cp *Copy) writeJobID(job string) error {
	if storage.IsURL(cp.Dir) {
		return nil
	}
	return os.WriteFile(filepath.Join(cp.Dir, jobIDFile), []byte(job), 0o666)
}

func (cp *Copy) readJobID() (job string) {
	text, _ := os.ReadFile(filepath.Join(cp.Dir, jobIDFile))
	return strings.ToValidUTF8(string(text), "")
}

// checkEnded refuses a folder that is a copy of a job which is still going.
func (c *Client) checkEnded(ctx context.Context, job, dir string) error {
	if job == "" {
		return nil
	}
	cluster, err := c.Status(ctx, new(proto.Empty))
	if slices.ContainsFunc(cluster.GetJobs(), func(j *proto.JobStatus) bool {
		return j.GetId() == job && j.GetEndedMs() == 0
	}) {
		return fault.Inputf(
			"another run is writing to %s: wait for %s, end it with `gyre job stop`, or choose another folder", dir,
			job)
	}
	return c.Explain(err)
}

// recordEnded adds to the folder's record what a job reported after its client had gone.
func (cp *Copy) recordEnded(ctx context.Context, c *Client, job string) error {
	record := cp.newRecord()
	defer record.Close()
	_, err := c.Follow(ctx, Following{Job: job, Handle: record.Add})
	return cmp.Or(err, record.Flush())
}

func (cp *Copy) newRecord() *runlog.Recorder {
	return runlog.Record(runlog.Config{Dir: cp.Dir, Output: true, Notify: func(text string) {
		cp.warning.Store(&text)
	}})
}

func (cp *Copy) lacks(c *checkpoint.Checkpoint) bool {
	return c.Step >= cp.lastStep && !bytes.Equal(protocol.Mark(c.State), cp.lastMark)
}

func (cp *Copy) save(ctx context.Context, c *checkpoint.Checkpoint) (string, error) {
	cp.lastStep, cp.lastMark = c.Step, protocol.Mark(c.State)
	return cp.store.Save(ctx, c)
}

// handleEvent copies the checkpoint that an event announces, and makes the event name the copy. It also writes the
// run's record, as the head does in a folder that it shares.
func (cp *Copy) handleEvent(ctx context.Context, c *Client, job string, e *proto.JobEvent) error {
	err := cp.copy(ctx, c, job, e)
	if e.GetAccepted() != nil && cp.store != nil && cp.record == nil {
		cp.record = cp.newRecord()
	}
	if err == nil {
		cp.record.Add(e)
	}
	return err
}

func (cp *Copy) copy(ctx context.Context, c *Client, job string, e *proto.JobEvent) error {
	switch accepted, end := e.GetAccepted(), e.GetEnd(); {
	case accepted != nil && cp.store == nil:
		if cp.Dir = cmp.Or(cp.Dir, accepted.GetCopyPath()); cp.Dir != "" {
			if latest, _ := checkpoint.Latest(ctx, cp.Dir); latest != "" && cp.readJobID() != job {
				return fault.Inputf("%s holds the checkpoints of another run; choose another folder (--out)", cp.Dir)
			}
			if _, err := cp.open(ctx, true, accepted.GetKeep()); err != nil {
				return err
			}
			return cp.writeJobID(job)
		}
	case cp.store == nil:
	case e.GetPublished() != nil:
		return cp.fetch(ctx, c, job, e.GetPublished())
	case end != nil && cp.err == nil:
		if end.GetLatestCheckpoint() != "" { // a head that was killed as it published has no event for that
			if err := cp.fetch(ctx, c, job,
				&proto.Published{Path: end.GetLatestCheckpoint(), Step: cp.lastStep}); protocol.IsBreak(err) {
				return err
			}
		}
		if cp.err == nil {
			end.LatestCheckpoint, _ = checkpoint.Latest(ctx, cp.Dir)
			end.BestCheckpoint, _ = checkpoint.Best(ctx, cp.Dir)
			// the copy may have an earlier run's best, which the head lacks
			end.Chosen = protocol.Choose(ctx, cp.Dir, end)
			if end.GetLatestCheckpoint() != "" {
				_, _ = c.Copied(ctx, &proto.Name{Name: job}) // if this fails, the head only keeps its own for longer
			}
		}
	}
	return nil
}

func (cp *Copy) fetch(ctx context.Context, c *Client, job string, published *proto.Published) error {
	if cp.err != nil || published.GetStep() < cp.lastStep || published.GetPath() == cp.lastFetched {
		return errSkipped
	}
	got := new(checkpoint.Checkpoint)
	found, err := c.FetchInto(ctx, got, job, storage.Base(published.GetPath()))
	switch {
	case protocol.IsBreak(err):
		return err
	case err != nil:
	case !found || !cp.lacks(got):
		return errSkipped
	default:
		if cp.lastFetched, err = published.GetPath(), cp.record.Flush(); err == nil {
			published.Path, err = cp.save(ctx, got)
		}
	}
	if err != nil {
		cp.err = fmt.Errorf("%w; the head has the checkpoints, and `gyre job attach %s --out FOLDER` copies them",
			protocol.Plain(err), job)
		return errSkipped
	}
	return nil
}

// Close unlocks the folder, and returns the error of any copy that failed. A nil Copy has none.
func (cp *Copy) Close() error {
	if cp == nil || cp.store == nil {
		return nil
	}
	cp.record.Close()
	if cp.lastStep < 0 && !cp.detached { // with no checkpoint, there is nothing to tell from another run's
		_ = os.Remove(filepath.Join(cp.Dir, jobIDFile))
	}
	return errors.Join(cp.err, cp.store.Close(context.Background()))
}
