package command

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"

	"github.com/gyre/gyre/internal/cluster/headconn"
	"github.com/gyre/gyre/internal/cluster/joblog"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/secret"
	"github.com/gyre/gyre/proto"
)

const (
	// maxUnsentPieces is how many pieces of output may wait for the head. Beyond that, the command's writes block.
	maxUnsentPieces = 16
	// A failure's message includes this much of the end of the output.
	tailBytes, tailLines = 4 << 10, 10
)

// A logSender sends a supervisor's output to the job's log. Pieces are numbered, so each arrives once despite retries.
type logSender struct {
	mu      sync.Mutex
	changed sync.Cond
	pieces  [][]byte
	sending bool
}

func newLogSender(conn *protocol.Conn, worker uint64) *logSender {
	l := new(logSender)
	l.changed.L = &l.mu
	go func() { // for the life of the process
		for number := uint64(1); ; number++ {
			piece := &proto.LogPiece{Worker: worker, Number: number, Data: l.take()}
			// If the head's disk is full, the head logs that itself.
			_ = headconn.Retry(context.Background(), func() error {
				_, err := conn.Log(context.Background(), piece, grpc.WaitForReady(true))
				return err
			})
		}
	}()
	return l
}

func (l *logSender) take() (piece []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sending = false
	for l.changed.Broadcast(); len(l.pieces) == 0; {
		l.changed.Wait()
	}
	piece, l.pieces[0], l.pieces, l.sending = l.pieces[0], nil, l.pieces[1:], true
	l.changed.Broadcast()
	return piece
}

// add queues some text, and never splits it between pieces.
func (l *logSender) add(text []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pieces) > maxUnsentPieces {
		l.changed.Wait()
	}
	if n := len(l.pieces); n == 0 {
		l.pieces = append(l.pieces, nil)
	} else if len(l.pieces[n-1])+len(text) > joblog.MaxPiece {
		l.pieces = append(l.pieces, make([]byte, 0, joblog.MaxPiece))
	}
	l.pieces[len(l.pieces)-1] = append(l.pieces[len(l.pieces)-1], text...)
	l.changed.Broadcast()
}

// flush returns when the head has received everything.
func (l *logSender) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pieces) > 0 || l.sending {
		l.changed.Wait()
	}
}

// A tail is a writer that keeps only the last tailBytes.
type tail []byte

func (t *tail) Write(b []byte) (int, error) {
	*t = append(*t, b[max(0, len(b)-tailBytes):]...)
	*t = append((*t)[:0], (*t)[max(0, len(*t)-tailBytes):]...)
	return len(b), nil
}

// output is one execution's stdout and stderr. In a group it is sent in whole lines, each prefixed with its rank.
type output struct {
	log     *logSender
	mask    secret.Mask
	byLines bool
	prefix  string

	partial, prefixed []byte
	end               tail
}

func newOutput(log *logSender, begin *proto.Begin, mask secret.Mask) *output {
	command, rank := begin.GetJob().GetCommand(), begin.GetRank()
	replicas := command.GetReplicas()
	o := &output{log: log, mask: mask, byLines: rules.IsGroup(command)}
	if len(replicas) > 1 {
		o.prefix = fmt.Sprintf("[%s %d] ", replicas[rank].GetRole(), rank)
	} else if command.GetRanks() {
		o.prefix = fmt.Sprintf("[rank %d] ", rank)
	}
	return o
}

// Write takes text that is already masked.
func (o *output) Write(b []byte) (int, error) {
	for part := range slices.Chunk(b, headconn.MaxTextBytes) {
		o.write(part)
	}
	return len(b), nil
}

func (o *output) write(b []byte) {
	if _, _ = o.end.Write(b); !o.byLines {
		o.log.add(b)
		return
	}
	for rest := b; len(rest) > 0; {
		// A progress bar's lines end in a carriage return alone.
		end := bytes.IndexAny(rest, "\r\n") + 1
		if end > 0 && rest[end-1] == '\r' && bytes.HasPrefix(rest[end:], []byte("\n")) {
			end++
		}
		if end == 0 {
			if o.partial = append(o.partial, rest...); len(o.partial) >= headconn.MaxTextBytes {
				o.endLine([]byte("\n"))
			}
			break
		}
		o.endLine(rest[:end])
		rest = rest[end:]
	}
	o.sendPrefixed()
}

func (o *output) endLine(last []byte) {
	o.prefixed, o.partial = append(append(append(o.prefixed, o.prefix...), o.partial...), last...), o.partial[:0]
	if len(o.prefixed) >= headconn.MaxTextBytes {
		o.sendPrefixed()
	}
}

func (o *output) sendPrefixed() {
	if len(o.prefixed) > 0 {
		o.log.add(o.prefixed)
		o.prefixed = o.prefixed[:0]
	}
}

// notef adds one of Gyre's own messages to the log. Any goroutine may call it.
func (o *output) notef(format string, args ...any) {
	o.log.add([]byte(o.prefix + "gyre: " + headconn.Text(o.mask.Apply(fmt.Sprintf(format, args...))) + "\n"))
}

func (o *output) flush() {
	if len(o.partial) > 0 {
		o.endLine([]byte("\n"))
		o.sendPrefixed()
	}
	o.log.flush()
}

func (o *output) lastLines() string {
	lines := strings.Split(strings.TrimRight(headconn.Text(string(o.end)), "\r\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
