package endpoint

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/sys/network"
)

// A link is a replica's connection to the head. The replica dials, so it needs no port and reconnects to a restarted
// head by itself. The link starts as an HTTP upgrade of LinkPath and the replica's id, and continues in TLS, where both
// sides prove that they know the replica's secret. The replica sends its Hello, and then answers one batch, or one
// stream, at a time.
const (
	LinkPath = "/api/v1/ray/serve-link/"
	// linkVersion changes whenever a replica of an older program would misunderstand the head.
	linkVersion = "gyre-replica/1"

	handshakeTimeout = 10 * time.Second
	// batchTimeout is how long a replica may take over one batch.
	batchTimeout  = 2 * time.Minute
	maxFrameBytes = 1 << 30
)

// ReplicaFunction is the name of the function that a replica's job runs.
const ReplicaFunction = rules.Replica

// ReplicaSettings are the settings of that function. The coordinator stores them.
type ReplicaSettings struct {
	ID     string `json:"id"`
	Head   string `json:"head"`
	Secret string `json:"secret"`
	// One of these is set. Model is a zip, by its name among the job's files.
	Model    string `json:"model,omitempty"`
	Function string `json:"function,omitempty"`
}

// A Hello is a replica's first message.
type Hello struct {
	Signature Signature `json:"signature"`
	PID       int       `json:"pid"`
}

type link struct {
	raw    net.Conn
	conn   *tls.Conn
	reader *bufio.Reader
	frame  []byte
}

func newLink(raw net.Conn, conn *tls.Conn) *link {
	return &link{raw: raw, conn: conn, reader: bufio.NewReaderSize(conn, 16<<10)}
}

// send writes a frame: its length, and then each item's status, length and text.
func (l *link) send(n int, item func(i int) Answer) error {
	frame := binary.LittleEndian.AppendUint32(l.frame[:0], 0)
	for i := range n {
		a := item(i)
		frame = append(binary.AppendUvarint(binary.AppendUvarint(frame, uint64(a.Status)), uint64(len(a.Text))),
			a.Text...)
	}
	if len(frame) > maxFrameBytes {
		return fmt.Errorf("a batch has more than %d bytes", maxFrameBytes)
	} else if len(frame) < 1<<20 {
		l.frame = frame
	}
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := l.conn.Write(frame)
	return err
}

var errFrame = errors.New("the link's frame is damaged")

func (l *link) receive() ([]Answer, error) {
	var length [4]byte
	if _, err := io.ReadFull(l.reader, length[:]); err != nil {
		return nil, err
	} else if binary.LittleEndian.Uint32(length[:]) > maxFrameBytes {
		return nil, errFrame
	}
	frame := make([]byte, binary.LittleEndian.Uint32(length[:]))
	if _, err := io.ReadFull(l.reader, frame); err != nil {
		return nil, err
	}
	return parseFrame(frame)
}

func parseFrame(frame []byte) (items []Answer, _ error) {
	for len(frame) > 0 {
		status, n := binary.Uvarint(frame)
		size, m := binary.Uvarint(frame[max(n, 0):])
		if n <= 0 || m <= 0 || size > uint64(len(frame)-n-m) || len(items) == maxRows ||
			status != 0 && status != continued && (status < 400 || status > 599) {
			return nil, errFrame
		}
		frame = frame[n+m:]
		items, frame = append(items, Answer{frame[:size:size], int(status)}), frame[size:]
	}
	return items, nil
}

// Run implements Runner.
func (l *link) Run(rows [][]byte) ([]Answer, error) {
	_ = l.raw.SetDeadline(time.Now().Add(batchTimeout))
	if err := l.send(len(rows), func(i int) Answer { return Answer{Text: rows[i]} }); err != nil {
		return nil, err
	}
	answers, err := l.receive()
	if err == nil && len(answers) != len(rows) {
		err = errFrame
	}
	return answers, err
}

// Lost implements Runner. An idle replica sends nothing, so a readable socket means that it has closed.
func (l *link) Lost() bool { return !network.Quiet(l.raw) }

// Close implements Runner. It skips TLS's close_notify, which could block.
func (l *link) Close() { _ = l.raw.Close() }

// Accept upgrades a request for LinkPath to a link.
func Accept(w http.ResponseWriter, r *http.Request, secret string) (_ Runner, hello Hello, err error) {
	if r.Header.Get("Upgrade") != linkVersion {
		Reply(w, nil, statusErrorf(http.StatusUpgradeRequired, "this head speaks %s", linkVersion))
		return nil, hello, errors.New("a replica has another version of Gyre")
	}
	raw, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, hello, err
	}
	keys := auth.NewKeyring(secret, nil)
	l := newLink(raw, tls.Server(raw, keys.WebConfig(nil)))
	_ = raw.SetDeadline(time.Now().Add(handshakeTimeout))
	_, _ = io.WriteString(raw,
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+linkVersion+"\r\n\r\n")
	err = l.conn.Handshake()
	if _, proved := keys.Holder(new(l.conn.ConnectionState())); err == nil && !proved {
		err = auth.ErrToken
	}
	var first []Answer
	if err == nil {
		first, err = l.receive()
	}
	if err == nil && (len(first) != 1 || json.Unmarshal(first[0].Text, &hello) != nil) {
		err = errFrame
	}
	if err != nil {
		l.Close()
		return nil, hello, err
	}
	return l, hello, nil
}

// ErrDismissed means that the head no longer wants this replica.
var ErrDismissed = errors.New("the head has dismissed this replica")

// ErrVersion means that the replica and the head speak different versions of the link protocol.
var ErrVersion = errors.New("the replica's program and the head have different versions of Gyre; rebuild the program")

// ServeLink connects a replica to its head, and answers batches until the link breaks or ctx ends.
func ServeLink(ctx context.Context, s ReplicaSettings, signature Signature, local Local) (linked bool, _ error) {
	raw, err := network.Dial(ctx, s.Head)
	if err != nil {
		return false, err
	}
	l := newLink(raw, tls.Client(raw, auth.HTTPConfig(s.Secret)))
	defer l.Close()
	defer context.AfterFunc(ctx, l.Close)()
	_ = raw.SetDeadline(time.Now().Add(handshakeTimeout))
	_, _ = fmt.Fprintf(raw, "GET %s%s HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", LinkPath,
		s.ID, s.Head, linkVersion)
	reply, err := http.ReadResponse(bufio.NewReader(raw), nil) //nolint:bodyclose // the connection is closed
	switch {
	case err != nil:
		return false, err
	case reply.StatusCode == http.StatusGone:
		return false, ErrDismissed
	case reply.StatusCode == http.StatusUpgradeRequired:
		return false, ErrVersion
	case reply.StatusCode != http.StatusSwitchingProtocols:
		return false, fmt.Errorf("the head answered %s", reply.Status)
	}
	hello, _ := json.Marshal(Hello{signature, os.Getpid()})
	if err := l.sendOne(Answer{Text: hello}); err != nil {
		return false, err
	}
	_ = raw.SetDeadline(time.Time{})
	for ; ; linked = true {
		items, err := l.receive()
		if err != nil {
			return linked, err
		} else if err := l.answer(ctx, items, local); err != nil {
			return true, err
		}
	}
}

func (l *link) answer(ctx context.Context, items []Answer, local Local) error {
	if len(items) == 1 && items[0].Status == continued {
		return l.answerStream(ctx, items[0].Text, local.StreamFunc)
	}
	rows := make([][]byte, len(items))
	for i := range rows {
		rows[i] = items[i].Text
	}
	answers := local.BatchFunc(rows)
	return l.send(len(answers), func(i int) Answer { return answers[i] })
}
