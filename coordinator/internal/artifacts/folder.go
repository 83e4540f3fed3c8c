package artifacts

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/base/retry"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/observe/runlog"
	"github.com/gyre/gyre/proto"
)

const (
	// closeTimeout bounds each of the last calls to a job's folder, so that a bucket that is down does not hold back
	// the job's result.
	closeTimeout = 15 * time.Second
	// A restarted head tries to reopen a job's folder every reopenInterval, for reopenTimeout.
	reopenInterval, reopenTimeout = time.Second, 5 * time.Minute
)

// FolderConfig describes a [Folder].
type FolderConfig struct {
	core.OpenFolder
	// Seed is the path of a file with the checkpoint that the folder starts with, or "".
	Seed string
	// Events returns the next few of the job's stored events after a number.
	Events func(after uint64) ([]*proto.JobEvent, error)
	// Notify tells the job's client of a problem. Any goroutine may call it.
	Notify func(string)
}

// A Folder is where a live job's checkpoints are published and its run is recorded. It is safe for concurrent use.
type Folder struct {
	dir  *Dir
	cfg  FolderConfig
	path string // "" if the job keeps no checkpoints

	ctx    context.Context // of Open
	cancel context.CancelFunc
	ready  chan struct{}     // closed when Open returns
	store  *checkpoint.Store // nil for a command
	swept  atomic.Bool       // reopening the store may have deleted files that a worker had staged

	// The run is recorded in the head's state folder, and in the folder that the job names. Either may be nil.
	headRecord, jobRecord *runlog.Recorder

	assembling sync.Mutex // held while a script's checkpoint is put together
}

// NewFolder returns a job's folder without touching a file. The caller must then call [Folder.Open], which ends early
// if ctx does.
func (d *Dir) NewFolder(ctx context.Context, cfg FolderConfig) *Folder {
	f := &Folder{dir: d, cfg: cfg, path: d.CheckpointPath(cfg.Spec), ready: make(chan struct{})}
	f.ctx, f.cancel = context.WithCancel(ctx)
	f.swept.Store(f.reopened())
	record := runlog.Config{Again: cfg.Reopened, Notify: cfg.Notify}
	if f.reopened() {
		record.Earlier = cfg.Events
	}
	if path := d.RecordPath(cfg.Spec.GetId()); path != "" {
		onHead := record
		onHead.Dir, onHead.Sparing = path, true
		f.headRecord = runlog.Record(onHead)
	}
	if path := cfg.Spec.GetStoragePath(); path != "" {
		record.Dir, record.Output = path, true
		f.jobRecord = runlog.Record(record)
	}
	return f
}

func (f *Folder) reopened() bool { return f.cfg.Reopened != nil }

// Scratch reports whether nobody asked for the job's checkpoints. They then only carry its state from one generation to
// the next, and are deleted when it ends.
func (f *Folder) Scratch() bool {
	spec := f.cfg.Spec
	return spec.GetStoragePath() == "" && spec.GetCopyPath() == "" && spec.GetCommand() == nil
}

// Open locks and prepares the folder. It passes done the result, with the checkpoint that a command resumes from, if
// any. Calls that publish a checkpoint or close the folder wait until done has returned.
func (f *Folder) Open(done func(resumed string, err error)) {
	defer close(f.ready)
	var resumed string
	var err error
	switch command := f.cfg.Spec.GetCommand(); {
	case command == nil && f.path != "":
		if err = f.openStore(); err == nil && f.cfg.Seed != "" && !f.reopened() {
			err = f.saveSeed()
		}
	case command != nil && !f.reopened():
		if err = f.dir.moveAsideLeftovers(f.cfg.Spec.GetId()); err == nil {
			resumed, err = f.takeResumed(command.GetResumeFrom())
		}
	}
	done(resumed, err)
}

// openStore opens a function's checkpoint store. It retries for a job that is already running, since a head that has
// just booted may not have its disks or network yet.
func (f *Folder) openStore() error {
	spec := f.cfg.Spec
	options := checkpoint.Options{
		Resume: f.reopened() || spec.GetResume(), Keep: int(spec.GetKeep()), Notify: f.cfg.Notify,
	}
	var waited time.Duration
	retryable := func(err error) bool {
		if !f.reopened() || waited >= reopenTimeout || f.ctx.Err() != nil {
			return false
		}
		if waited == 0 {
			note := fmt.Sprintf("the restarted head will try for %v to open the job's folder: %v", reopenTimeout, err)
			f.cfg.Notify(strings.ToValidUTF8(note, "?"))
		}
		waited += reopenInterval
		return true
	}
	return retry.Every(reopenInterval).Do(f.ctx, retryable, func() (err error) {
		f.store, err = checkpoint.Open(f.ctx, f.path, options)
		return err
	})
}

func (f *Folder) saveSeed() error {
	content, err := os.ReadFile(f.cfg.Seed)
	if err != nil {
		return err
	}
	seed := new(checkpoint.Checkpoint)
	if err := seed.UnmarshalBinary(content); err != nil {
		return err
	}
	_, err = f.store.Save(f.ctx, seed)
	return err
}

// Record adds an event to the job's run records, in the background.
func (f *Folder) Record(e *proto.JobEvent) {
	f.headRecord.Add(e)
	f.jobRecord.Add(e)
}

// Close records the job's end, finds its latest and best checkpoints, unlocks the folder and deletes temporary files.
// It leaves the summary's LogBytes to the caller.
func (f *Folder) Close(ctx context.Context, request core.CloseFolder) (found core.FolderSummary) {
	end, isCommand := request.End, request.Job.IsCommand()
	event := &proto.JobEvent{Event: &proto.JobEvent_End{End: end}, UnixMs: time.Now().UnixMilli()}
	f.cancel()
	<-f.ready
	if isCommand && end.GetOutcome() == proto.Outcome_OUTCOME_FINISHED {
		if found.Failure = f.missingShards(request.Generation, request.WorldSize); found.Failure != "" {
			end.Outcome, end.Error = proto.Outcome_OUTCOME_FAILED, found.Failure
		}
	}
	f.Record(event)
	f.closeRecords()
	if f.store != nil && !f.Scratch() {
		if found.Latest, found.Best = latestAndBest(ctx, f.path); found.Best != found.Latest {
			found.Chosen = protocol.Choose(ctx, f.path, end)
		}
	}
	f.closeStore()
	if f.Scratch() && f.path != "" {
		_ = os.RemoveAll(f.path)
	} else if isCommand && found.Failure == "" {
		f.dir.discard(filepath.Join(f.path, stagingFolder))
	}
	return found
}

// Release unlocks the folder of a job that is still live when the head exits. No other call may be under way.
func (f *Folder) Release() {
	f.cancel()
	f.closeRecords()
	f.closeStore()
}

func (f *Folder) closeRecords() {
	f.headRecord.Close()
	f.jobRecord.Close()
}

func (f *Folder) closeStore() {
	if f.store == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := f.store.Close(ctx); err != nil {
		f.dir.logger.Warn("could not tidy a run's folder", "error", err)
	}
}

// latestAndBest returns the paths of two of a folder's checkpoints. Each is "" if it cannot be found.
func latestAndBest(ctx context.Context, path string) (latest, best string) {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	if latest, _ = checkpoint.Latest(ctx, path); latest != "" {
		best, _ = checkpoint.Best(ctx, path)
	}
	return latest, best
}
