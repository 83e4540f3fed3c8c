package runlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/jsonfloat"
	"github.com/gyre/gyre/internal/sys/filelock"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/proto"
)

const (
	// maxEarly bounds the events that are held until the record is opened.
	maxEarly = 10_000
	// maxOutputBytes bounds output.log, for each job of a run.
	maxOutputBytes = 256 << 20
	// maxLastMetrics bounds those in run.json.
	maxLastMetrics = 200
)

// A writer turns events into a record's files.
type writer struct {
	Config
	dir   string // Dir, or where the files wait for a bucket
	spool *spool

	accepted *proto.Accepted
	early    []*proto.JobEvent
	due      bool // an event requires the files to exist
	refused  bool // the folder has a record that cannot be added to
	behind   bool // a write has failed, and will be retried

	run                              Run
	sampler                          Sampler
	metrics, board, timeline, output *file
	outputBytes                      int
	continued                        bool // the record has this job's beginning
	line                             []byte
}

func newWriter(cfg Config) *writer { return &writer{Config: cfg, dir: cfg.Dir, accepted: cfg.Again} }

func (w *writer) isOpen() bool { return w.metrics != nil }

// catchUp writes the events that an earlier recorder lost when it was killed.
func (w *writer) catchUp(ctx context.Context) error {
	for after := uint64(0); w.Earlier != nil; {
		events, err := w.Earlier(after)
		if len(events) == 0 {
			return err
		}
		after = events[len(events)-1].GetNumber()
		if err := w.write(ctx, events); w.refused {
			return err
		}
	}
	return nil
}

// write appends events to the files. After an error it still writes what it can, and the next call retries the rest.
func (w *writer) write(ctx context.Context, events []*proto.JobEvent) (err error) {
	for _, e := range events {
		switch {
		case e.GetDownload() != nil: // it is only for display
		case w.isOpen():
			err = cmp.Or(err, w.add(e))
		case e.GetAccepted() != nil:
			w.accepted = cmp.Or(w.Again, e.GetAccepted())
		case w.refused:
		case !w.due && w.accepted != nil && w.opensWith(e):
			w.due, w.early = true, append(w.early, e)
		case w.due && len(w.early) < maxBacklog || len(w.early) < maxEarly && (w.Output || e.GetOutput() == nil):
			w.early = append(w.early, e)
		}
	}
	if w.due && !w.isOpen() {
		if err = w.open(ctx); !w.isOpen() {
			if w.refused = errors.Is(err, fault.ErrInput); w.refused {
				w.due, w.early = false, nil
			}
			w.behind = !w.refused
			return err
		}
	} else if !w.isOpen() || len(events) == 0 && !w.behind {
		return err
	}
	failed := w.metrics.flush()
	if failed == nil { // run.json says which events the files have
		failed = w.writeRun()
	}
	failed = cmp.Or(failed, w.board.flush(), w.timeline.flush(), w.output.flush())
	w.behind = failed != nil
	return cmp.Or(failed, err, w.spool.uploadIfDue(ctx))
}

// sync makes the metrics written so far durable.
func (w *writer) sync(ctx context.Context) error {
	switch {
	case !w.isOpen():
		return nil
	case w.spool != nil:
		return w.spool.upload(ctx, RunFile, MetricsFile)
	}
	return w.metrics.file.Sync()
}

func (w *writer) opensWith(e *proto.JobEvent) bool {
	if w.Again != nil && e.GetEnd() != nil {
		_, err := os.Stat(filepath.Join(w.dir, RunFile))
		return err == nil
	} else if e.GetGroup() != nil {
		return !w.Sparing || e.GetGroup().GetProgress().GetStep() > 0
	}
	return e.GetReport() != nil || e.GetPublished() != nil || e.GetProgress() != nil || w.Sparing && e.GetFault()
}

func (w *writer) open(ctx context.Context) (err error) {
	a := w.accepted
	if storage.IsURL(w.Dir) && w.spool == nil {
		if w.spool, err = newSpool(ctx, w.Dir, a.GetResume()); err != nil {
			return err
		}
		w.dir = w.spool.dir
	} else if err := os.MkdirAll(w.dir, 0o777); err != nil {
		return err
	}
	earlier, err := ReadRun(w.dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) && a.GetResume() {
		if info, statErr := os.Stat(filepath.Join(w.dir, RunFile)); statErr != nil || info.Size() > 0 {
			// a power cut leaves an empty one
			return err
		}
	}
	w.run = Run{
		Format: format, JobID: a.GetId(), Title: a.GetTitle(), Params: a.GetParams(),
		Started: seconds(a.GetSubmittedMs()),
	}
	switch w.continued = err == nil && earlier.JobID == w.run.JobID && earlier.Started == w.run.Started; {
	case w.continued:
		w.run, w.sampler.step = earlier, earlier.Step
	case a.GetResume():
		w.run.Step, w.run.Metrics, w.run.Checkpoint = earlier.Step, earlier.Metrics, earlier.Checkpoint
	case err == nil: // a run that saved nothing has had this folder
		w.removeRecord()
	}
	if w.run.Metrics == nil {
		w.run.Metrics = map[string]jsonfloat.Float{}
	}

	in := func(name string) *file { return &file{path: filepath.Join(w.dir, name)} }
	metrics := in(MetricsFile)
	if err := metrics.open(); err != nil {
		return err
	}
	_ = filelock.LockShared(metrics.file) // for BeingWritten
	w.metrics, w.board, w.timeline, w.output = metrics, in(boardName(time.Now().UnixNano())), in(TimelineFile),
		in(OutputFile)
	w.board.write(appendBoardVersion(nil, w.run.Started))
	if !w.continued {
		w.run.Status, w.run.Updated = Running, w.run.Started
		w.logEvent(TimelineEvent{Event: "start", Text: cmp.Or(w.run.Title, w.run.JobID)})
	}
	err = nil
	for _, e := range w.early {
		err = cmp.Or(err, w.add(e))
	}
	w.early = nil
	return err
}

func (w *writer) removeRecord() {
	entries, _ := os.ReadDir(w.dir)
	for _, e := range entries {
		if isOwn(e.Name()) {
			_ = os.Remove(filepath.Join(w.dir, e.Name()))
		}
	}
}

func isOwn(name string) bool {
	return slices.Contains([]string{RunFile, MetricsFile, TimelineFile, OutputFile, TraceFile}, name) ||
		strings.HasPrefix(name, boardPrefix) && strings.HasSuffix(name, boardSuffix)
}

func (w *writer) add(e *proto.JobEvent) error {
	r := &w.run
	if e.GetNumber() > 0 && e.GetNumber() <= r.Events { // a client that attaches receives all events again
		return nil
	}
	r.Events, r.Updated = max(r.Events, e.GetNumber()), max(r.Updated, seconds(e.GetUnixMs()))
	r.setSplits(e.GetSplits())
	progress, sample := w.sampler.Take(e)
	if progress != nil {
		r.Step, r.TotalSteps, r.StepRate = progress.GetStep(), progress.GetTotalSteps(), w.sampler.stepRate
	}
	if len(sample) > 0 {
		r.Rate = sample[rowRate]
		w.writeMetrics(r.Step, 0, sample)
	}
	switch m := e.GetEvent().(type) {
	case *proto.JobEvent_Group:
		w.group(m.Group)
	case *proto.JobEvent_Report:
		w.report(m.Report)
	case *proto.JobEvent_Published:
		r.Checkpoint = storage.Base(m.Published.GetPath())
		w.logEvent(TimelineEvent{Event: "checkpoint", Step: m.Published.GetStep(), Text: r.Checkpoint})
	case *proto.JobEvent_Note:
		w.logEvent(TimelineEvent{
			Event: map[bool]string{false: "note", true: "failure"}[e.GetFault()], Step: r.Step, Text: m.Note,
		})
	case *proto.JobEvent_Output:
		w.print(m.Output)
	case *proto.JobEvent_Trace:
		return appendTrace(filepath.Join(w.dir, TraceFile), m.Trace)
	case *proto.JobEvent_End:
		w.end(m.End)
	}
	return nil
}

func (w *writer) group(g *proto.GroupStarted) {
	if w.run.Generation == 0 { // from the second such mark on, TensorBoard forgets the steps that will be taken again
		w.board.write(appendBoardStart(nil, w.run.Updated, g.GetStep()+min(g.GetStep(), 1)))
	}
	w.run.Generation, w.run.Nodes, w.run.Waited = g.GetGeneration(), g.GetNodes(), seconds(g.GetWaitedMs())
	nodes := strings.Join(slices.Compact(slices.Clone(g.GetNodes())), ", ")
	text := fmt.Sprintf("generation %d runs with a world size of %d, on %s", g.GetGeneration(), len(g.GetNodes()),
		nodes)
	w.logEvent(TimelineEvent{Event: "group", Step: g.GetStep(), Generation: g.GetGeneration(), Text: text})
}

func (w *writer) report(r *proto.Report) {
	step := r.GetProgress().GetStep()
	if step == 0 { // the job counts none, so its reports stand for them
		step = max(0, cmp.Or(r.GetNumber(), r.GetIndex())-1)
	}
	if len(r.GetMetrics()) > 0 {
		w.writeMetrics(step, r.GetEpoch(), r.GetMetrics())
	}
	for name, value := range r.GetMetrics() {
		if _, known := w.run.Metrics[name]; known || len(w.run.Metrics) < maxLastMetrics {
			w.run.Metrics[name] = jsonfloat.Float(value)
		}
	}
}

func (w *writer) writeMetrics(step, epoch int64, metrics map[string]float64) {
	names := slices.Sorted(maps.Keys(metrics))
	line := strconv.AppendInt(append(w.line[:0], `{"step":`...), step, 10)
	if line = strconv.AppendFloat(append(line, `,"time":`...), w.run.Updated, 'f', 3, 64); epoch != 0 {
		line = strconv.AppendInt(append(line, `,"epoch":`...), epoch, 10)
	}
	line = append(line, `,"metrics":`...)
	for i, name := range names {
		quoted, _ := json.Marshal(name)
		line = append(append(append(line, "{,"[min(i, 1)]), quoted...), ':')
		if value := metrics[name]; jsonfloat.Float(value).Finite() {
			line = strconv.AppendFloat(line, value, 'g', -1, 64)
		} else {
			line = append(line, "null"...)
		}
	}
	w.metrics.write(append(line, "}}\n"...))
	w.line = appendBoardScalars(line[:0], w.run.Updated, step, names, metrics)
	w.board.write(w.line)
}

func (w *writer) print(o *proto.Output) {
	if !w.Output || w.outputBytes > maxOutputBytes {
		return
	}
	w.line = fmt.Appendf(w.line[:0], "[rank %d] %s\n", o.GetRank(), o.GetLine())
	if w.outputBytes += len(w.line); w.outputBytes > maxOutputBytes {
		w.line = fmt.Appendf(w.line, "gyre: later output was dropped, since a job keeps its first %d MiB here\n",
			maxOutputBytes>>20)
	}
	w.output.write(w.line)
}

func (w *writer) end(end *proto.End) {
	r := &w.run
	r.setSplits(end.GetSplits())
	r.Status, r.Step = Status(end), cmp.Or(end.GetProgress().GetStep(), r.Step)
	if end.GetOutcome() != proto.Outcome_OUTCOME_FINISHED {
		r.Message = cmp.Or(end.GetError(), end.GetStopReason())
	}
	first, last := w.sampler.first, cmp.Or(end.GetProgress(), w.sampler.last)
	if elapsed := time.Duration(last.GetUnixNanos() - first.GetUnixNanos()); first != nil && elapsed > 0 {
		r.Rate, r.StepRate = float64(last.GetRows()-first.GetRows())/elapsed.Seconds(),
			float64(last.GetStep()-first.GetStep())/elapsed.Seconds()
	}
	if w.Output && end.GetStack() != "" {
		w.output.write([]byte(end.GetStack() + "\n"))
	}
	w.logEvent(TimelineEvent{
		Event: "end", Step: r.Step, Text: strings.TrimSuffix(strings.ToLower(r.Status)+": "+r.Message, ": "),
	})
}

func (w *writer) logEvent(m TimelineEvent) {
	m.Time = w.run.Updated
	line, _ := json.Marshal(m) // its numbers are finite
	w.timeline.write(append(line, '\n'))
}

// writeRun replaces run.json atomically. It runs four times a second and before each checkpoint, so it avoids package
// atomicfile, which would sync each time.
func (w *writer) writeRun() error {
	text, err := json.Marshal(w.run)
	staged := filepath.Join(w.dir, "."+RunFile)
	if err == nil {
		err = os.WriteFile(staged, append(text, '\n'), 0o666)
	}
	if err != nil {
		_ = os.Remove(staged)
		return err
	}
	return os.Rename(staged, filepath.Join(w.dir, RunFile))
}

func (w *writer) close(ctx context.Context) (err error) {
	if w.isOpen() {
		filelock.Unlock(w.metrics.file)
		err = cmp.Or(w.metrics.close(), w.board.close(), w.timeline.close(), w.output.close())
	}
	return cmp.Or(err, w.spool.close(ctx))
}
