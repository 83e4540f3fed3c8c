package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/internal/storage"
	"github.com/gyre/gyre/proto"
)

// markFile, in a copy's folder, holds the id of the job that it is a copy of.
const markFile = ".gyre-job"

// errSkipped is for an event whose checkpoint has not been copied.
var errSkipped = errors.New("skipped")

// A Copy is a run's folder on the client's machine, which follows the one that the head keeps.
// Both drop checkpoints by one rule, so a client that falls behind skips those and ends the same.
type Copy struct {
	// Dir is by default the folder that the job's submitter named, if the head cannot see it.
	Dir string

	store       *checkpoint.Store
	lastStep    int64
	lastState   []byte
	lastFetched string // its path on the head
	err         error  // of the first save that failed
}

// Place decides where a job's checkpoints go, if its spec names a folder on this machine. If the
// head can write there, it will. Otherwise the head keeps its own, and the result is the copy here,
// which the caller must close.
func (c *Client) Place(ctx context.Context, spec *proto.JobSpec) (*Copy, error) {
	dir := spec.GetStoragePath()
	if dir == "" || storage.IsURL(dir) {
		return nil, nil
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if shared, err := c.shares(ctx, absolute); err != nil || shared {
		spec.StoragePath = absolute
		return nil, err
	}
	spec.StoragePath, spec.CopyPath = "", absolute
	cp := &Copy{Dir: dir}
	last, err := cp.open(ctx, spec.GetId(), spec.GetResume(), spec.GetKeep())
	if err == nil && last != nil {
		content, _, packErr := protocol.Pack(last)
		if err = packErr; err == nil {
			spec.Seed, err = c.send(ctx, content)
		}
	}
	if err != nil {
		_ = cp.Close()
		return nil, err
	}
	return cp, nil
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

// open claims the folder, and returns its latest checkpoint if it has one.
func (cp *Copy) open(ctx context.Context, job string, resume bool, keep int32) (last *checkpoint.Checkpoint, err error) {
	if cp.store, err = checkpoint.Open(ctx, cp.Dir, checkpoint.Options{Resume: resume, Keep: int(keep)}); err != nil {
		return nil, err
	}
	switch last, err = checkpoint.Load(ctx, cp.Dir); {
	case errors.Is(err, checkpoint.ErrNone):
		cp.lastStep = -1
	case err != nil:
		return nil, err
	default:
		cp.lastStep, cp.lastState = last.Step, last.State
	}
	if storage.IsURL(cp.Dir) {
		return last, nil
	}
	return last, os.WriteFile(filepath.Join(cp.Dir, markFile), []byte(job), 0o666)
}

// take copies the checkpoint that an event tells of, and makes the event name the copy.
func (cp *Copy) take(ctx context.Context, c *Client, job string, e *proto.JobEvent) error {
	switch accepted, end := e.GetAccepted(), e.GetEnd(); {
	case accepted != nil && cp.store == nil:
		if cp.Dir = cmp.Or(cp.Dir, accepted.GetCopyPath()); cp.Dir != "" {
			mark, _ := os.ReadFile(filepath.Join(cp.Dir, markFile))
			if _, err := cp.open(ctx, job, string(mark) == job, accepted.GetKeep()); err != nil {
				return err
			}
		}
	case cp.store == nil:
	case e.GetPublished() != nil:
		return cp.fetch(ctx, c, job, e.GetPublished())
	case end != nil && cp.err == nil:
		if end.GetLatestCheckpoint() != "" { // a head that was killed as it published has no event for that
			if err := cp.fetch(ctx, c, job, &proto.Published{Path: end.GetLatestCheckpoint(), Step: cp.lastStep}); protocol.IsBreak(err) {
				return err
			}
		}
		if cp.err == nil {
			end.LatestCheckpoint, _ = checkpoint.Latest(ctx, cp.Dir)
			end.BestCheckpoint, _ = checkpoint.Best(ctx, cp.Dir)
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
	case !found || got.Step < cp.lastStep || got.Step == cp.lastStep && bytes.Equal(got.State, cp.lastState):
		return errSkipped
	default:
		cp.lastStep, cp.lastState, cp.lastFetched = got.Step, got.State, published.GetPath()
		published.Path, err = cp.store.Save(ctx, got)
	}
	if err != nil {
		cp.err = fmt.Errorf("%w; the head has the checkpoints, and `gyre job attach %s --out FOLDER` copies them", protocol.Plain(err), job)
		return errSkipped
	}
	return nil
}

// Close gives the folder up, and returns the error of any copy that failed. A nil Copy has none.
func (cp *Copy) Close() error {
	if cp == nil || cp.store == nil {
		return nil
	}
	if cp.lastStep < 0 { // with no checkpoint, there is nothing to tell from another run's
		_ = os.Remove(filepath.Join(cp.Dir, markFile))
	}
	return errors.Join(cp.err, cp.store.Close(context.Background()))
}
