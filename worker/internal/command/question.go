package command

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/gyre/gyre/internal/cluster/headconn"
	"github.com/gyre/gyre/proto"
)

const (
	questionKey = "gyre_question"
	// maxQuestionBytes leaves room in the largest message that a head takes.
	maxQuestionBytes = 3 << 20
)

// ask sends the content of a file in the worker's folder to the client that attends the job, and replaces it with the
// reply. It gives up when the command has ended.
func (p *reportPipe) ask(name string) error {
	path := p.ownDir.Join(filepath.Base(name))
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	} else if len(data) > maxQuestionBytes {
		return fmt.Errorf("it takes %d bytes, and the limit is %d MiB", len(data), maxQuestionBytes>>20)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-p.ended:
			cancel()
		case <-ctx.Done():
		}
	}()
	q := &proto.Question{Worker: p.boot.GetWorker(), Generation: p.generation, Number: p.questions.Add(1), Data: data}
	return headconn.Retry(ctx, func() error {
		reply, err := p.head.Conn.Ask(ctx, q, grpc.WaitForReady(true))
		if err != nil {
			return err
		}
		return os.WriteFile(path, reply.GetData(), 0o600)
	})
}
