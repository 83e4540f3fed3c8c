package hf

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/sys/cachedir"
	"github.com/gyre/gyre/internal/sys/filelock"
	"github.com/gyre/gyre/internal/sys/mapfile"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/model"
)

const (
	// conversionVersion is part of a file's name. Raise it if a format or its rounding changes.
	conversionVersion = 1
	// A new file of converted weights evicts those that have been idle for maxIdle.
	maxIdle = 7 * 24 * time.Hour
)

var formats = map[string]kernel.Format{"bf16": kernel.BF16, "q8": kernel.Q8, "q4": kernel.Q4}

// A conversion is tensors that are mapped from a file of the cache. That has only their bytes, one after another, and
// its name is a hash of all that decides them.
type conversion struct {
	files   *checkpoint.Stored
	tensors []converted
	size    int
}

type converted struct {
	checkpoint.Location
	parameter, kind string
	at, bytes       int
}

func (c *conversion) add(parameter string, l checkpoint.Location, kind string) {
	const cacheLine = 64
	t := converted{Location: l, parameter: parameter, kind: "float32", at: c.size, bytes: 4 * dims.Product(l.Shape)}
	if format, ok := formats[kind]; ok {
		t.kind, t.bytes = kind, 2*format.Words(dims.Product(l.Shape))
	}
	c.tensors, c.size = append(c.tensors, t), c.size+(t.bytes+cacheLine-1)/cacheLine*cacheLine
}

func (c *conversion) mapInto(ctx context.Context, base map[string]model.BaseTensor) error {
	if c.size == 0 {
		return nil
	}
	file, err := c.open(ctx)
	if err != nil {
		return fmt.Errorf("converting the frozen weights: %w", err)
	}
	for _, t := range c.tensors {
		base[t.parameter] = model.BaseTensor{Shape: t.Shape, Type: t.kind, Bytes: file[t.at:][:t.bytes]}
	}
	return nil
}

func (c *conversion) open(ctx context.Context) ([]byte, error) {
	key, versions := sha256.New(), map[string]string{}
	for _, t := range c.tensors {
		if _, known := versions[t.Path]; !known {
			found, err := storage.Stat(ctx, t.Path)
			if err != nil {
				return nil, err
			}
			versions[t.Path] = found.Version
		}
		_, _ = fmt.Fprintln(key, conversionVersion, storage.Base(t.Path), versions[t.Path], t.Name, t.Shape, t.kind)
	}
	dir, err := cachedir.Make("weights")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, fmt.Sprintf("%x.weights", key.Sum(nil)[:16]))
	lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = filelock.Release(lock) }()
	if err := filelock.Lock(lock); err != nil {
		return nil, err
	}
	_ = os.Chtimes(lock.Name(), time.Time{}, time.Now())
	if info, err := os.Stat(path); err != nil || info.Size() != int64(c.size) {
		evict(dir)
		if err := c.write(ctx, path); err != nil {
			return nil, err
		}
	}
	return mapfile.Open(path)
}

// evict goes by the time of each file's lock. A process that has mapped a file keeps it.
func evict(dir string) {
	locks, _ := filepath.Glob(filepath.Join(dir, "*.weights.lock"))
	for _, lock := range locks {
		if info, err := os.Stat(lock); err == nil && time.Since(info.ModTime()) > maxIdle {
			_ = errors.Join(os.Remove(lock[:len(lock)-len(".lock")]), os.Remove(lock))
		}
	}
}

// write holds one tensor in memory at a time.
func (c *conversion) write(ctx context.Context, path string) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	var values []float32
	for _, t := range c.tensors {
		values = slices.Grow(values[:0], dims.Product(t.Shape))[:dims.Product(t.Shape)]
		if err := c.files.Fill([]checkpoint.Tensor{{Name: t.Name, Shape: t.Shape, Data: values}}, nil, 0); err != nil {
			return err
		} else if err := t.write(io.NewOffsetWriter(file, int64(t.at)), values); err != nil {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if err := file.Truncate(int64(c.size)); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func (t converted) write(w io.Writer, values []float32) error {
	for run := range slices.Chunk(values, 1<<18) {
		var encoded any = run
		if format, ok := formats[t.kind]; ok {
			words := make([]uint16, format.Words(len(run)))
			format.Compress(words, run)
			encoded = words
		}
		if err := binary.Write(w, binary.LittleEndian, encoded); err != nil {
			return err
		}
	}
	return nil
}
