package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/gyre/gyre/internal/base/fault"
)

// An Object is one version of a file.
type Object struct {
	// Path is a local path or a full URL.
	Path string
	Size int64
	// Version changes whenever the content may have.
	Version string
}

func localObject(path string, info fs.FileInfo) Object {
	stat := info.Sys().(*syscall.Stat_t)
	return Object{path, info.Size(), fmt.Sprintf("%x-%x-%x", stat.Ino, info.ModTime().UnixNano(), changeTime(stat))}
}

// A File reads one version of a file. Once that is gone, reads fail with [ErrChanged].
type File struct {
	object Object
	ctx    context.Context
	cancel context.CancelFunc

	local  *os.File // nil for an object in a bucket
	opened fs.FileInfo
	remote remote
}

// Open opens o or, if o has no Version, whatever is at its Path now. It makes no request for an
// object that was listed. Reads fail once ctx has ended.
func Open(ctx context.Context, o Object) (*File, error) {
	f := &File{object: o}
	open := f.openLocal
	if IsURL(o.Path) {
		open = func() error { return f.openRemote(ctx) }
	}
	if err := open(); err != nil {
		return nil, err
	}
	f.ctx, f.cancel = context.WithCancel(ctx)
	return f, nil
}

func (f *File) openLocal() error {
	// Opening a pipe could wait for ever, so the check comes first.
	info, err := os.Stat(f.object.Path)
	if err != nil {
		return withoutPath(err)
	}
	if !info.Mode().IsRegular() {
		return fault.Inputf("this is not a regular file; save the data to one first")
	}
	if f.local, err = os.Open(f.object.Path); err != nil {
		return withoutPath(err)
	}
	if f.opened, err = f.local.Stat(); err == nil {
		now := localObject(f.object.Path, f.opened)
		if f.object.Version == "" || f.object == now {
			f.object = now
			return nil
		}
		err = errChanged
	}
	_ = f.local.Close()
	return withoutPath(err)
}

func (f *File) openRemote(ctx context.Context) (err error) {
	if f.remote, err = connect(ctx, f.object.Path); err == nil && f.object.Version == "" {
		f.object, err = f.remote.stat(ctx)
	}
	return err
}

// Size returns the file's length in bytes.
func (f *File) Size() int64 { return f.object.Size }

// Version returns the version that is being read.
func (f *File) Version() string { return f.object.Version }

// ReadAt implements io.ReaderAt. For an object in a bucket each call is a request, so read much at once.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("the offset is negative")
	}
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	within := p[:max(0, min(int64(len(p)), f.Size()-offset))]
	if f.local != nil {
		n, err = f.readLocal(within, offset)
	} else {
		s := f.stream(offset, offset+int64(len(within)))
		n, err = io.ReadFull(s, within)
		_ = s.Close()
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *File) readLocal(p []byte, offset int64) (int, error) {
	n, err := f.local.ReadAt(p, offset)
	// A write moves the time before it moves any byte. A file that is only renamed over stays as it was.
	if now, statErr := f.local.Stat(); statErr == nil &&
		(now.Size() != f.Size() || !now.ModTime().Equal(f.opened.ModTime())) {
		return 0, errChanged
	}
	return n, withoutPath(err)
}

// Reader returns the whole file from its start. For an object in a bucket that is one request, which
// is resumed where it is cut. Each reader is for one goroutine, and has its own place.
func (f *File) Reader() io.ReadCloser { return f.ReaderFrom(0) }

// ReaderFrom is [File.Reader] from an offset on, which is at most the size.
func (f *File) ReaderFrom(offset int64) io.ReadCloser {
	if f.local != nil {
		return io.NopCloser(io.NewSectionReader(f, offset, f.Size()-offset))
	}
	return f.stream(offset, f.Size())
}

// Close releases the file, and ends the reads that are under way.
func (f *File) Close() error {
	f.cancel()
	if f.local != nil {
		return f.local.Close()
	}
	return nil
}
