package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/sys/filelock"
	"github.com/gyre/gyre/proto"
)

// A boltStore keeps the state in one bbolt file, in format 1:
//
//	meta/version     "1"
//	nodes/ID         NodeRecord
//	usage/=TENANT    Usage; a file may lack this bucket
//	jobs/ID/spec     JobSpec
//	jobs/ID/record   JobRecord
//	jobs/ID/events/N JobEvent, by its number in 8 big-endian bytes
//	jobs/ID/output/N likewise, for the workers' own lines and traces
//
// Each of the last two buckets has its size in bytes as its sequence.
type boltStore struct{ db *bbolt.DB }

const (
	boltFile   = "state.db"
	boltFormat = "1"
	// Past this size, each of a job's two buckets of events loses its oldest events.
	maxEventBytes = 16 << 20
	// maxReadBytes bounds what one read returns.
	maxReadBytes = 1 << 20
)

var (
	metaKey, versionKey = []byte("meta"), []byte("version")
	nodesKey, jobsKey   = []byte("nodes"), []byte("jobs")
	specKey, recordKey  = []byte("spec"), []byte("record")
	eventsKey           = []byte("events")
	usageKey            = []byte("usage")
	outputKey           = []byte("output")
)

// OpenBolt opens and locks the bbolt file in a state folder, and returns what it holds. For "" it makes one that ends
// with the process.
func OpenBolt(dir string) (_ Store, state core.State, err error) {
	path, options := filepath.Join(dir, boltFile), &bbolt.Options{
		Timeout: 200 * time.Millisecond, FreelistType: bbolt.FreelistMapType,
	}
	if dir == "" {
		options.NoSync, options.NoGrowSync, options.NoFreelistSync = true, true, true
	}
	damaged := func(cause string) error {
		return fault.Inputf(
			"the head's state, %s, is damaged (%s); "+
				"move it away to start with no jobs, and resume them from their checkpoints", path, cause)
	}
	var file *os.File
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		if dir == "" {
			file, err = anonymousFile()
		} else {
			file, err = os.OpenFile(name, flag, mode)
		}
		return file, err
	}
	// bbolt checks only its first two pages. Past them it panics, or reads beyond a file that was cut short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			_ = filelock.Release(file)
			err = damaged(fmt.Sprint(cause))
		}
	}()
	db, err := bbolt.Open(path, 0o600, options)
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) ||
		errors.Is(err, bolterrors.ErrVersionMismatch) ||
		err != nil && strings.Contains(err.Error(), "file size too small") {
		return nil, state, damaged(err.Error())
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, state, fault.Inputf("another head is using %s; stop it, or give this one its own --state", dir)
	}
	if err == nil {
		if err = db.Update(func(tx *bbolt.Tx) error { return load(tx, &state) }); err != nil {
			_ = db.Close()
		}
	}
	if err != nil {
		return nil, state, fmt.Errorf("opening the coordinator's state, %s: %w", path, err)
	}
	return &boltStore{db}, state, nil
}

func (s *boltStore) Close() error { return s.db.Close() }

// load reads the records, and initializes a new file.
func load(tx *bbolt.Tx, state *core.State) error {
	meta, err := tx.CreateBucketIfNotExists(metaKey)
	if err != nil {
		return err
	}
	if version := meta.Get(versionKey); version != nil && string(version) != boltFormat {
		return fault.Inputf("it was written by a newer Gyre, in format %s; this one reads format %s", version,
			boltFormat)
	}
	nodes, nodesErr := tx.CreateBucketIfNotExists(nodesKey)
	jobs, jobsErr := tx.CreateBucketIfNotExists(jobsKey)
	usage, usageErr := tx.CreateBucketIfNotExists(usageKey)
	if err := errors.Join(nodesErr, jobsErr, usageErr, meta.Put(versionKey, []byte(boltFormat))); err != nil {
		return err
	}
	return errors.Join(
		nodes.ForEach(func(_, value []byte) error {
			record := new(proto.NodeRecord)
			state.Nodes = append(state.Nodes, record)
			return protobuf.Unmarshal(value, record)
		}),
		usage.ForEach(func(_, value []byte) error {
			state.Usage = append(state.Usage, new(proto.Usage))
			return protobuf.Unmarshal(value, state.Usage[len(state.Usage)-1])
		}),
		jobs.ForEachBucket(func(id []byte) error {
			bucket, j := jobs.Bucket(id), core.StoredJob{Spec: new(proto.JobSpec), Record: new(proto.JobRecord)}
			state.Jobs = append(state.Jobs, j)
			return errors.Join(protobuf.Unmarshal(bucket.Get(specKey), j.Spec),
				protobuf.Unmarshal(bucket.Get(recordKey), j.Record))
		}))
}

func (s *boltStore) Write(b Batch) error {
	if len(b.Nodes)+len(b.Jobs) == 0 {
		return nil
	}
	return s.db.Update(func(tx *bbolt.Tx) (err error) {
		nodes, jobs := tx.Bucket(nodesKey), tx.Bucket(jobsKey)
		for id, record := range b.Nodes {
			if record == nil {
				err = errors.Join(err, nodes.Delete([]byte(id)))
			} else {
				err = errors.Join(err, nodes.Put([]byte(id), record))
			}
		}
		for id, j := range b.Jobs {
			err = errors.Join(err, putJob(jobs, []byte(id), j))
		}
		for _, usage := range b.Usage {
			encoded, encodeErr := protobuf.Marshal(usage)
			err = errors.Join(err, encodeErr, tx.Bucket(usageKey).Put([]byte("="+usage.GetTenant()), encoded))
		}
		for _, a := range b.Actions {
			if a.Event.GetNumber() > 0 && b.Jobs[a.Job] != nil && err == nil {
				err = putEvent(jobs.Bucket([]byte(a.Job)), a.Event)
			}
		}
		return err
	})
}

func putJob(jobs *bbolt.Bucket, id []byte, j *Job) error {
	bucket, err := jobs.CreateBucketIfNotExists(id)
	switch {
	case err != nil:
		return err
	case j == nil:
		return jobs.DeleteBucket(id)
	case bucket.Get(specKey) == nil:
		encoded, err := protobuf.Marshal(j.Spec)
		if err := errors.Join(err, bucket.Put(specKey, encoded)); err != nil {
			return err
		}
	}
	return bucket.Put(recordKey, j.Record)
}

func eventKey(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

// putEvent appends an event, and deletes the oldest ones if its bucket grows too large.
func putEvent(job *bbolt.Bucket, e *proto.JobEvent) error {
	name := eventsKey
	if e.GetOutput() != nil || e.GetTrace() != nil {
		name = outputKey // so that no flood of it pushes a report out
	}
	log, err := job.CreateBucketIfNotExists(name)
	encoded, encodeErr := protobuf.Marshal(e)
	if err := errors.Join(err, encodeErr); err != nil {
		return err
	}
	const overhead = 24 // of an entry
	log.FillPercent = 1
	size := log.Sequence() + uint64(overhead+len(encoded))
	if size > maxEventBytes {
		// A quarter goes at once, since a cursor is slow to pass what its own transaction has deleted.
		var old [][]byte
		cursor := log.Cursor()
		for key, value := cursor.First(); key != nil && size > maxEventBytes*3/4; key, value = cursor.Next() {
			if !bytes.Equal(key, eventKey(1)) || e.GetOutput() != nil { // the first event says where checkpoints go
				old, size = append(old, bytes.Clone(key)), size-uint64(overhead+len(value))
			}
		}
		for _, key := range old {
			err = errors.Join(err, log.Delete(key))
		}
	}
	return errors.Join(err, log.SetSequence(size), log.Put(eventKey(e.GetNumber()), encoded))
}

func (s *boltStore) Events(id string, after uint64) (events []*proto.JobEvent, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		type reader struct {
			cursor     *bbolt.Cursor
			key, value []byte
		}
		var readers []*reader
		for _, name := range [][]byte{eventsKey, outputKey} {
			if job := tx.Bucket(jobsKey).Bucket([]byte(id)); job != nil && job.Bucket(name) != nil {
				r := &reader{cursor: job.Bucket(name).Cursor()}
				r.key, r.value = r.cursor.Seek(eventKey(after + 1))
				readers = append(readers, r)
			}
		}
		for size := 0; size < maxReadBytes; {
			if readers = slices.DeleteFunc(readers, func(r *reader) bool { return r.key == nil }); len(readers) == 0 {
				break
			}
			r, e := slices.MinFunc(readers, func(a, b *reader) int {
				return bytes.Compare(a.key, b.key)
			}), new(proto.JobEvent)
			if err := protobuf.Unmarshal(r.value, e); err != nil {
				return err
			}
			events, size = append(events, e), size+len(r.value)
			r.key, r.value = r.cursor.Next()
		}
		return nil
	})
	return events, err
}
