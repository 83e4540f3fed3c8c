package pybridge

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/gyre/gyre/internal/cluster/archive"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/proto"
)

const (
	// queueNotice is how long a job waits before its driver says why.
	queueNotice = 2 * time.Second
	// lingering is how long the job has to stop once the driver has gone. After that, the head sees to it.
	lingering = 5 * time.Second
)

var errDriverGone = errors.New("the script has ended")

// A jobOrder is the driver's first message about a job.
type jobOrder struct {
	Request jobs.Request `json:"request"` // its checkpoint is a path on this machine
	Payload uintptr      `json:"payload"` // the descriptor of that file, which other bridges read too
	Staging string       `json:"staging"` // a folder for the job's checkpoints, as they come
	// Prefix goes before each line of the log. A job that has one is among many, and says nothing of its wait.
	Prefix string `json:"prefix"`
	// Private says that the head is the driver's own, which nobody will restart.
	Private bool `json:"private"`
}

// A jobEvent is a question or the job's end. The driver answers each before it gets the next.
type jobEvent struct {
	Question   []byte    `json:"question,omitempty"`
	Rank       int32     `json:"rank"`
	Generation uint64    `json:"generation"`
	End        *jobs.Job `json:"end,omitempty"`
	// Checkpoint is a copy of one that the job has stored since the last event. It is on disk, and the driver's to move.
	Checkpoint string `json:"checkpoint,omitempty"`
}

// A jobMessage is an answer, or a request to stop the job.
type jobMessage struct {
	Answer []byte `json:"answer"`
	Stop   bool   `json:"stop"`
}

// An attendance is a job that runs for a driver.
type attendance struct {
	driver  *Driver
	present context.Context // ends when the driver has gone
	answers chan []byte
	cluster *client.Client
	jobs    *jobs.Client
	id      string
	copies  checkpointCopies
	replies map[uint64]*proto.Reply // the last to each worker, which may ask again
}

// RunJob submits the job that the driver orders, writes its log, and passes its questions and checkpoints to the driver
// until it has ended.
func (d *Driver) RunJob(log io.Writer) (err error) {
	var order jobOrder
	if err := d.in.Decode(&order); err != nil {
		return fmt.Errorf("the job's settings: %w", err)
	}
	a := &attendance{driver: d, answers: make(chan []byte, 1), replies: map[uint64]*proto.Reply{}}
	wanted, stop := context.WithCancel(context.Background())
	defer stop()
	a.present = listen(d, func(m jobMessage) {
		if m.Stop {
			stop()
		} else {
			a.answers <- m.Answer
		}
	})
	life, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(nil)
	context.AfterFunc(a.present, func() {
		stop()
		time.AfterFunc(lingering, func() { giveUp(errDriverGone) })
	})
	lostHead := func(text string) {
		if order.Private {
			giveUp(errors.New("the script's own head has ended"))
		} else if order.Prefix == "" {
			fmt.Fprintln(os.Stderr, "gyre:", text)
		}
	}
	defer a.close()
	defer func() { _ = os.Remove(order.Staging) }() // if it is empty, in case the driver cannot
	if err = a.submit(wanted, order, lostHead); err != nil && wanted.Err() != nil {
		_, err = a.tell(jobEvent{End: &jobs.Job{Status: jobs.Stopped}}, "")
		return err
	} else if err != nil {
		return err
	}
	a.copies = checkpointCopies{client: a.jobs, job: a.id, dir: order.Staging}
	err = a.follow(life, wanted, &prefixed{to: log, prefix: order.Prefix})
	return cmp.Or(context.Cause(life), err)
}

func (a *attendance) close() {
	if a.jobs != nil {
		a.jobs.Close()
	}
	if a.cluster != nil {
		a.cluster.Close()
	}
}

func (a *attendance) submit(ctx context.Context, order jobOrder, lostHead func(string)) (err error) {
	if a.jobs, err = jobs.Connect(ctx, jobs.Config{Notify: lostHead}); err != nil {
		return err
	}
	cluster, err := client.Connect(ctx, "", "")
	if err != nil {
		return err
	}
	a.cluster = cluster
	files := order.Request.Attended
	if err = a.sendPayload(ctx, os.NewFile(order.Payload, files.Payload)); err == nil && files.Checkpoint != "" {
		files.Checkpoint, err = a.sendCheckpoint(ctx, files.Checkpoint)
	}
	if err == nil {
		a.id, err = a.jobs.Submit(context.WithoutCancel(ctx), order.Request)
	}
	return err
}

// sendPayload uploads a file, whose name is its SHA-256, unless the head has it.
func (a *attendance) sendPayload(ctx context.Context, file *os.File) error {
	defer func() { _ = file.Close() }()
	if has, err := a.cluster.Has(ctx, &proto.Name{Name: file.Name()}); err != nil || has.GetYes() {
		return a.cluster.Explain(err)
	}
	_, err := a.cluster.Send(ctx, io.NewSectionReader(file, 0, math.MaxInt64))
	return err
}

func (a *attendance) sendCheckpoint(ctx context.Context, dir string) (string, error) {
	entries, err := archive.List(dir, nil, archive.Checkpoint)
	if err != nil {
		return "", fmt.Errorf("the checkpoint to resume from: %w", err)
	}
	content, w := io.Pipe()
	defer func() { _ = content.Close() }()
	go func() { w.CloseWithError(archive.Pack(w, entries, zip.Store)) }()
	return a.cluster.Send(ctx, content)
}

// follow attends the job to its end. It stops the job when wanted ends, or if a checkpoint cannot be copied.
func (a *attendance) follow(life, wanted context.Context, log *prefixed) error {
	wanted, stop := context.WithCancel(wanted)
	defer stop()
	running, ended := context.WithCancel(life)
	var tasks sync.WaitGroup
	var failure error
	tasks.Go(func() {
		failure = a.attend(running)
		stop()
	})
	tasks.Go(func() { a.stopWhenDone(wanted, running, log.prefix != "") })
	job, err := a.jobs.Follow(life, a.id, log)
	ended()
	tasks.Wait()
	if err = cmp.Or(err, failure); err == nil {
		_, err = a.tell(jobEvent{End: &job}, job.Checkpoint)
	}
	if err == nil && job.Checkpoint != "" {
		_, _ = a.cluster.Copied(life, &proto.Name{Name: a.id}) // or else the head only keeps it for longer
	}
	return err
}

// stopWhenDone stops the job once it is no longer wanted, and says meanwhile why it waits.
func (a *attendance) stopWhenDone(wanted, running context.Context, quiet bool) {
	select {
	case <-time.After(queueNotice):
		if job, _ := a.jobs.Get(wanted, a.id); job.Status == jobs.Pending && job.Message != "" && !quiet {
			fmt.Fprintf(os.Stderr, "gyre: %s waits: %s\n", job.Entrypoint, job.Message)
		}
	case <-wanted.Done():
	}
	<-wanted.Done()
	_, _ = a.cluster.StopJob(running, &proto.Name{Name: a.id}, grpc.WaitForReady(true))
}

// attend answers questions, across restarts of the head, until ctx ends.
func (a *attendance) attend(ctx context.Context) error {
	for {
		stream, err := a.cluster.Attend(ctx, grpc.WaitForReady(true))
		for reply := (&proto.Reply{Job: a.id}); err == nil; {
			_ = stream.Send(reply) // if this fails, Recv has the reason
			var q *proto.Question
			if q, err = stream.Recv(); err == nil {
				reply, err = a.reply(q)
			}
		}
		if !protocol.IsBreak(err) && !errors.As(err, new(*client.UnreachableError)) {
			return protocol.Plain(err)
		} else if !protocol.Pause(ctx) {
			return nil
		}
	}
}

func (a *attendance) reply(q *proto.Question) (*proto.Reply, error) {
	if last := a.replies[q.GetWorker()]; last.GetNumber() == q.GetNumber() {
		return last, nil
	}
	if len(a.replies) == 0 { // no process stores a checkpoint before its first answer, so this is the driver's own
		a.copies.last = q.GetCheckpoint()
	}
	answer, err := a.tell(jobEvent{Question: q.GetData(), Rank: q.GetRank(), Generation: q.GetGeneration()},
		q.GetCheckpoint())
	if err == nil {
		a.replies[q.GetWorker()] = &proto.Reply{Worker: q.GetWorker(), Number: q.GetNumber(), Data: answer}
	}
	return a.replies[q.GetWorker()], err
}

// tell sends an event, with the job's last checkpoint if that is new, and returns the driver's answer.
func (a *attendance) tell(e jobEvent, checkpoint string) (_ []byte, err error) {
	if len(a.replies) > 0 {
		if e.Checkpoint, err = a.copies.take(a.present, checkpoint); err != nil {
			return nil, fmt.Errorf("copying the checkpoint of job %s, which the head still has: %w", a.id, err)
		}
	}
	send(a.driver, e)
	select {
	case answer := <-a.answers:
		return answer, nil
	case <-a.present.Done():
		return nil, errDriverGone
	}
}
