package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gyre/gyre/internal/sys/cachedir"
	"github.com/gyre/gyre/internal/sys/filelock"
)

const (
	folderVar = cachedir.Var
	// A new entry evicts those that have been idle for maxIdle, and all but the latest maxEntries.
	maxIdle    = 72 * time.Hour
	maxEntries = 4
	// maxStall is how long to wait for another process whose entry does not grow.
	maxStall = 2 * time.Minute
	// An entry is its blocks, its content in gob, and that one's place and checksum.
	tailBytes = 8 + 4
)

// folder returns the one for decoded rows, which it makes if it must.
func folder() (string, error) { return cachedir.Make("rows") }

// Share is Build for tables that other processes may want too. The first to ask for a key fills an
// entry of the cache while the others wait, and it stays until a table of it is discarded. If the
// cache cannot be used, each builds its own.
func Share(
	ctx context.Context, key [32]byte, memory int64, fill Fill,
) (tables []*Table, description []byte, err error) {
	c, err := share(ctx, key, memory, fill)
	if errors.Is(err, ErrDisk) {
		return Build(memory, fill)
	}
	return c.Tables, c.Description, err
}

func share(ctx context.Context, key [32]byte, memory int64, fill Fill) (content, error) {
	dir, err := folder()
	if err != nil {
		return content{}, errDisk(err)
	}
	path := filepath.Join(dir, fmt.Sprintf("%x.rows", key[:16]))
	file, err := lock(ctx, path)
	if err != nil {
		return content{}, err
	}
	defer func() { _ = filelock.Release(file) }() // closing is not enough, since the tables have handles too
	c, size, whole := readEntry(file)
	if whole {
		_ = os.Chtimes(path, time.Time{}, time.Now())
	} else {
		evict(dir, path)
		c, size, err = writeEntry(file, fill)
	}
	if err == nil {
		err = c.attach(file, size, fits(size, 0, memory))
	}
	if err != nil {
		_ = os.Remove(path)
		return content{}, err
	}
	for _, t := range c.Tables {
		t.entry = path
	}
	return c, nil
}

// lock opens an entry for this process alone. The kernel ends the lock of one that dies.
func lock(ctx context.Context, path string) (*os.File, error) {
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for size, grown := int64(-1), time.Now(); ; {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, errDisk(err)
		}
		if err = filelock.Try(file); err == nil && filelock.IsAt(file, path) {
			return file, nil
		}
		if info, err := file.Stat(); err == nil && info.Size() != size {
			size, grown = info.Size(), time.Now()
		}
		_ = file.Close()
		if err != nil && (!errors.Is(err, filelock.ErrHeld) || time.Since(grown) > maxStall) {
			return nil, errDisk(err)
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// readEntry returns an entry's content and the size of its blocks, if its writer finished.
func readEntry(file *os.File) (c content, size int64, whole bool) {
	const mostBytes = 1 << 30
	info, err := file.Stat()
	if err != nil {
		return c, 0, false
	}
	var tail [tailBytes]byte
	end := info.Size() - tailBytes
	_, err = file.ReadAt(tail[:], end)
	if size = int64(binary.LittleEndian.Uint64(tail[:])); err != nil || size <= 0 || size >= end ||
		end-size > mostBytes {
		return c, 0, false
	}
	encoded := make([]byte, end-size)
	_, err = file.ReadAt(encoded, size)
	whole = err == nil && crc32.Checksum(encoded, castagnoli) == binary.LittleEndian.Uint32(tail[8:]) &&
		gob.NewDecoder(bytes.NewReader(encoded)).Decode(&c) == nil
	return c, size, whole
}

// writeEntry does not sync: each block is checked when it is read.
func writeEntry(file *os.File, fill Fill) (c content, size int64, err error) {
	if err := file.Truncate(0); err != nil {
		return c, 0, errDisk(err)
	}
	b := &Builder{file: file}
	if c, err = b.run(fill); err != nil {
		return c, 0, err
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(c); err != nil {
		return c, 0, err
	}
	end := binary.LittleEndian.AppendUint64(encoded.Bytes(), uint64(b.size))
	end = binary.LittleEndian.AppendUint32(end, crc32.Checksum(encoded.Bytes(), castagnoli))
	if _, err := file.WriteAt(end, b.size); err != nil {
		return c, 0, errDisk(err)
	}
	return c, b.size, nil
}

var entryName = regexp.MustCompile(`^[0-9a-f]{32}\.rows$`)

// evict removes the entries that interrupted runs have left. Those who have one open can go on.
func evict(dir, own string) {
	found, _ := os.ReadDir(dir)
	var entries []fs.FileInfo
	for _, f := range found {
		if info, err := f.Info(); err == nil && entryName.MatchString(f.Name()) && f.Name() != filepath.Base(own) {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range entries {
		if i+1 >= maxEntries || time.Since(info.ModTime()) > maxIdle {
			_ = os.Remove(filepath.Join(dir, info.Name()))
		}
	}
}
