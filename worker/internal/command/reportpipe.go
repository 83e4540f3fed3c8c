package command

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gyre/gyre/internal/cluster/archive"
	"github.com/gyre/gyre/internal/cluster/headconn"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/proto"
)

const (
	// maxWarnings bounds the log messages about one execution's malformed lines.
	maxWarnings = 10
	// maxQueued is how many checkpoints may wait for upload. Beyond that, the script's reports block.
	maxQueued = 64
	// endMarker is the line that the supervisor writes to the pipe after the command has exited.
	endMarker = "\x00end\n"
	// If the script does not wait for the upload, its folder must stay unchanged for quietPeriod. While a process has
	// the folder open, as rm does, the wait is extended up to maxQuietWait.
	quietPeriod, maxQuietWait = 100 * time.Millisecond, time.Minute
)

// A reportPipe reads the named pipe GYRE_REPORT, and forwards an execution's reports and checkpoints to the head.
type reportPipe struct {
	*execution
	dir   string // the command's working directory
	file  *os.File
	queue chan reportedFolder
	ended chan struct{} // closed when the command has no process left
	tasks sync.WaitGroup

	report   proto.Report   // the latest index, epoch and progress
	numbers  map[bool]int64 // counts the checkpoints so far, sharded and whole ones apart
	storeErr error          // why the last checkpoint was not stored
}

// A reportedFolder is a checkpoint's folder, as listed when the script reported it.
type reportedFolder struct {
	request *proto.PublishRequest
	dir     string
	entries []archive.Entry
	listed  time.Time
	reply   string
	err     error
}

func (e *execution) reportPath() string { return e.ownDir.Join("report") }

func (e *execution) openReports(dir string) (p *reportPipe, err error) {
	p = &reportPipe{
		execution: e, dir: dir, queue: make(chan reportedFolder, maxQueued), ended: make(chan struct{}),
		numbers: map[bool]int64{},
	}
	if err := syscall.Mkfifo(e.reportPath(), 0o600); err != nil {
		return nil, fmt.Errorf("making the pipe %s: %w", e.reportPath(), err)
	}
	// Opening it for writing too avoids an EOF when the script closes the pipe between two lines.
	if p.file, err = os.OpenFile(e.reportPath(), os.O_RDWR, 0); err != nil {
		return nil, err
	}
	p.tasks.Go(p.read)
	p.tasks.Go(p.store)
	return p, nil
}

// close waits until every line has been handled, and returns the error of the last checkpoint.
func (p *reportPipe) close() error {
	close(p.ended)
	_, _ = p.file.WriteString("\n" + endMarker)
	p.tasks.Wait()
	_ = p.file.Close()
	return p.storeErr
}

func (p *reportPipe) read() {
	defer close(p.queue)
	for lines, warnings := bufio.NewReaderSize(p.file, headconn.MaxTextBytes), 0; ; {
		line, err := lines.ReadSlice('\n')
		start := fmt.Sprintf("%.80q", line)
		var r scriptReport
		waiting := replyName.FindSubmatch(bytes.Clone(line))
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
			err = fmt.Errorf("it is longer than the limit of %d bytes", headconn.MaxTextBytes)
		case err != nil || string(line) == endMarker:
			return
		case len(bytes.TrimSpace(line)) == 0:
			continue
		default:
			r, err = parseReport(line)
		}
		if err == nil {
			p.handle(r)
			continue
		} else if waiting != nil {
			p.sendReply(string(waiting[1]), err)
		}
		if warnings++; warnings <= maxWarnings {
			p.output.notef("the line %s in %s was skipped: %v", start, reportVar, err)
		}
	}
}

func (p *reportPipe) handle(r scriptReport) {
	last, first := &p.report, p.begin.GetRank() == 0
	if r.step != nil {
		last.Progress = &proto.Progress{Step: *r.step}
	}
	if r.epoch != nil {
		last.Epoch = *r.epoch
	}
	if first && (len(r.metrics) > 0 || r.step != nil) {
		for p.head.Congested() {
			protocol.Pause(context.Background())
		}
		last.Index++
		p.head.Send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Report{Report: &proto.Report{
			Commit: int64(p.generation), Index: last.GetIndex(), Epoch: last.GetEpoch(), Metrics: r.metrics,
			Progress: &proto.Progress{Step: last.GetProgress().GetStep(), UnixNanos: time.Now().UnixNano()},
		}}})
	}
	if r.question != "" {
		p.tasks.Go(func() { p.sendReply(r.reply, p.ask(r.question)) })
		return
	}
	if r.checkpoint == "" {
		p.sendReply(r.reply, nil)
		return
	} else if !first && !r.sharded {
		p.sendReply(r.reply,
			errors.New("only rank 0 reports a whole checkpoint; with --sharded, each rank reports a part"))
		return
	}
	p.numbers[r.sharded]++
	s := reportedFolder{dir: r.checkpoint, reply: r.reply, request: &proto.PublishRequest{
		Worker: p.boot.GetWorker(), Generation: p.generation, Step: last.GetProgress().GetStep(),
		Number: p.numbers[r.sharded], Sharded: r.sharded,
		HasStep: last.Progress != nil, After: p.head.LastReport(),
	}}
	if !filepath.IsAbs(s.dir) {
		s.dir = filepath.Join(p.dir, s.dir)
	}
	s.entries, s.err = archive.List(s.dir, nil, archive.Checkpoint)
	if s.err == nil && !r.sharded && !slices.ContainsFunc(s.entries, func(e archive.Entry) bool {
		return !e.Info.IsDir()
	}) {
		s.err = errors.New("it has no files")
	}
	s.listed = time.Now()
	p.queue <- s
}

func (p *reportPipe) store() {
	for s := range p.queue {
		if s.err == nil && len(p.queue) > 1 && !s.request.GetSharded() && s.reply == "" {
			continue // newer checkpoints are already waiting
		}
		if p.storeErr = s.err; p.storeErr == nil {
			p.storeErr = headconn.Retry(context.Background(), func() error { return p.upload(s) })
		}
		if p.storeErr != nil {
			p.output.notef("the checkpoint %s was not stored: %v", s.dir, p.storeErr)
		}
		p.sendReply(s.reply, p.storeErr)
	}
}

func (p *reportPipe) upload(s reportedFolder) error {
	return p.head.Publish(context.Background(), func(send headconn.Upload) error {
		err := archive.Pack(send(s.request), s.entries, zip.Store)
		if s.reply == "" {
			p.awaitRemoval(s)
		}
		if now, gone := archive.List(s.dir, nil, archive.Checkpoint); gone != nil ||
			!slices.EqualFunc(now, s.entries, archive.Entry.Same) {
			return errors.New(
				"it was changed or removed after it was reported; `gyre job report` returns when it is safe to remove")
		}
		return err
	})
}

// awaitRemoval gives time to a removal that may have begun before the folder was listed. Otherwise both listings could
// show the same partly removed folder, and it would be stored as complete.
func (p *reportPipe) awaitRemoval(s reportedFolder) {
	for wait := quietPeriod - time.Since(s.listed); ; wait = quietPeriod {
		select {
		case <-p.ended:
			return
		case <-time.After(wait):
		}
		if time.Since(s.listed) > maxQuietWait || !heldOpen(s.dir) {
			return
		}
	}
}

// heldOpen reports whether another process has dir or one of its subfolders open. It is always false outside Linux.
func heldOpen(dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return false
	}
	self := fmt.Sprintf("/proc/%d/", os.Getpid())
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	return slices.ContainsFunc(links, func(link string) bool {
		if path, _ := os.Readlink(link); strings.HasPrefix(link, self) || !strings.HasPrefix(path+"/", dir+"/") {
			return false
		}
		info, err := os.Stat(link)
		return err == nil && info.IsDir()
	})
}

// sendReply tells a waiting script the result of its report.
func (p *reportPipe) sendReply(reply string, outcome error) {
	if reply == "" {
		return
	}
	text := ""
	if outcome != nil {
		text = fmt.Sprintf("%.900s", outcome) // short enough that the write cannot block
	}
	// The open fails if the script no longer waits.
	if pipe, err := os.OpenFile(p.ownDir.Join(filepath.Base(reply)), os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
		_, _ = json.NewEncoder(pipe).Encode(text), pipe.Close()
	}
}
