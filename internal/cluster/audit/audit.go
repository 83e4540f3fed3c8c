// Package audit keeps a head's audit log: a line of JSON for each call that asks to change something.
package audit

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	// File is the log's name in a state folder. When it is full it replaces olderFile.
	File      = "audit.jsonl"
	olderFile = "audit.1.jsonl"

	format       = 1
	maxFileBytes = 32 << 20
	// maxNameBytes is as long as a valid name gets. A refused call may have a longer one.
	maxNameBytes = 256
)

// An Outcome is how a call ended.
type Outcome string

// A call is Denied if its token has no right to it, and has Failed after any other error.
const (
	OK     Outcome = "ok"
	Denied Outcome = "denied"
	Failed Outcome = "failed"
)

// An Entry describes one call. It has no field for a request's body or an error's text, which may hold a secret.
type Entry struct {
	Tenant string `json:"tenant_id,omitempty"` // whose token the caller has, or "" for the cluster's
	From   string `json:"from"`                // the caller's address
	Via    string `json:"via"`                 // grpc or http
	Action string `json:"action"`
	Target string `json:"target,omitempty"` // a job's id, or the name of a node, a deployment or a secret
	// TargetTenant is the tenant that the call names, if any.
	TargetTenant string  `json:"target_tenant_id,omitempty"`
	Outcome      Outcome `json:"outcome"`
}

type line struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	Who    string    `json:"who"`
	Entry
}

// A Log appends to the files in one folder. It is safe for concurrent use, and holds no file open.
type Log struct {
	dir      string
	maxBytes int64
	mu       sync.Mutex
}

// New returns the log of a state folder. For "" it returns one that keeps nothing.
func New(dir string) *Log { return &Log{dir: dir, maxBytes: maxFileBytes} }

// Append adds an entry. It survives the process, but is not synced to disk.
func (l *Log) Append(at time.Time, e Entry) error {
	if l.dir == "" {
		return nil
	}
	who := "tenant"
	if e.Tenant == "" {
		who = "cluster"
	}
	e.Target, e.TargetTenant = clip(e.Target), clip(e.TargetTenant)
	text, err := json.Marshal(line{format, at.UTC().Truncate(time.Millisecond), who, e})
	if err != nil {
		return err
	}
	return l.write(append(text, '\n'))
}

func clip(name string) string { return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "") }

func (l *Log) write(text []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	path, size := filepath.Join(l.dir, File), int64(0)
	if info, err := os.Stat(path); err == nil {
		size = info.Size()
	}
	if size+int64(len(text)) > l.maxBytes {
		if err := os.Rename(path, filepath.Join(l.dir, olderFile)); err != nil {
			return err
		}
		size = 0
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(text); err != nil {
		_ = file.Truncate(size) // half a line would spoil the next one too
	}
	return errors.Join(err, file.Close())
}
