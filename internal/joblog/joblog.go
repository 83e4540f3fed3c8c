// Package joblog keeps a job's log: the text of many writers, in files that can be read while they grow.
//
// A log is a folder of segments, named by their numbers from 0 and ".log1", for format 1. A segment
// is a row of frames: the writer (8 bytes), the piece's number (8), its length (4), all big-endian,
// and the piece. Frames are not synced, so they outlast a killed process, but maybe not a power cut.
package joblog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	// MaxPiece bounds what is appended at once.
	MaxPiece = 1 << 20

	suffix      = ".log1"
	headerBytes = 20
)

// Limits say when a log begins a new segment, and how many it keeps.
type Limits struct {
	SegmentBytes int64
	Segments     int
}

// Default keeps at least the last 2 GiB.
var Default = Limits{SegmentBytes: 64 << 20, Segments: 33}

// A Log may be used by several goroutines. It holds no file open between calls.
type Log struct {
	dir    string
	limits Limits
	notice string

	mu          sync.Mutex
	loaded      bool
	first, last int               // segments
	end         int64             // of the last
	numbers     map[uint64]uint64 // of each writer's last piece
	sealed      bool
	changed     chan struct{} // nil until a reader waits
}

// New returns the log in a folder, which is made when there is something to write.
func New(dir string, limits Limits) *Log { return &Log{dir: dir, limits: limits} }

// Saying returns a sealed log that has only a notice.
func Saying(notice string) *Log { return &Log{loaded: true, sealed: true, notice: notice} }

func (l *Log) path(segment int) string { return filepath.Join(l.dir, strconv.Itoa(segment)+suffix) }

type header struct {
	writer, number uint64
	size           int64
}

func readHeader(file *os.File, at int64) (header, error) {
	var b [headerBytes]byte
	_, err := file.ReadAt(b[:], at)
	return header{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:]), int64(binary.BigEndian.Uint32(b[16:]))}, err
}

// load finds the end of what an earlier process wrote, and the pieces that its writers may send again.
func (l *Log) load() error {
	if l.loaded {
		return nil
	}
	entries, err := os.ReadDir(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var segments []int
	for _, entry := range entries {
		if n, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), suffix)); err == nil {
			segments = append(segments, n)
		}
	}
	slices.Sort(segments)
	l.numbers = map[uint64]uint64{}
	for _, l.last = range segments[max(0, len(segments)-2):] {
		if l.first, err = segments[0], l.scan(); err != nil {
			return err
		}
	}
	l.loaded = true
	return nil
}

func (l *Log) scan() error {
	file, err := os.OpenFile(l.path(l.last), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(0, io.SeekEnd)
	for l.end = 0; err == nil && l.end < size; {
		h, err := readHeader(file, l.end)
		if err != nil || h.size == 0 || l.end+headerBytes+h.size > size {
			return file.Truncate(l.end) // the frame was torn
		}
		l.numbers[h.writer], l.end = h.number, l.end+headerBytes+h.size
	}
	return err
}

// Append adds a writer's piece, unless the log has that number or a later one of the writer's.
func (l *Log) Append(writer, number uint64, piece []byte) error {
	if len(piece) > MaxPiece {
		return fmt.Errorf("a piece of a log has at most %d bytes, not %d", MaxPiece, len(piece))
	} else if len(piece) == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.load(); err != nil || l.sealed || number <= l.numbers[writer] {
		return err
	}
	if l.end >= l.limits.SegmentBytes {
		for l.last, l.end = l.last+1, 0; l.last-l.first >= l.limits.Segments; l.first++ {
			_ = os.Remove(l.path(l.first))
		}
	}
	if l.end == 0 {
		if err := os.MkdirAll(l.dir, 0o700); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(l.path(l.last), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	h := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, writer), number), uint32(len(piece)))
	if _, err = file.WriteAt(h, l.end); err == nil {
		_, err = file.WriteAt(piece, l.end+headerBytes)
	}
	if err != nil {
		_ = file.Truncate(l.end)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		l.numbers[writer], l.end = number, l.end+headerBytes+int64(len(piece))
		l.announce()
	}
	return err
}

func (l *Log) announce() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Seal says that nothing more will be written.
func (l *Log) Seal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed, l.numbers = true, map[uint64]uint64{}
	l.announce()
}

// Bytes is about the room that the log takes.
func (l *Log) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.load()
	return int64(l.last-l.first)*l.limits.SegmentBytes + l.end
}
