package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/sys/filelock"
)

const (
	parallelFiles = 4
	incomplete    = ".incomplete"
)

var errCorrupt = errors.New("the download is corrupt")

// fetch brings files of the tree into the snapshot's folder. progress may be nil.
func (s *snapshot) fetch(ctx context.Context, names []string, progress func(Progress)) error {
	var missing []string
	var needed int64
	meter := &meter{report: progress, now: Progress{Model: s.Name()}, files: map[string]int64{}}
	for _, name := range names {
		if f := s.files[name]; !s.has(name) {
			blob := s.folder.path("blobs", f.hash())
			missing = append(missing, name)
			meter.files[name] = min(f.Size, max(0, sizeAt(blob+incomplete)))
			meter.now.Done, meter.now.Total = meter.now.Done+meter.files[name], meter.now.Total+f.Size
			if sizeAt(blob) != f.Size {
				needed += f.Size - meter.files[name]
			}
		}
	}
	if missing == nil {
		return nil
	} else if s.client.offline && needed > 0 {
		return fmt.Errorf("%s: %w", missing[0], errOffline)
	} else if err := s.folder.prepare(); err != nil {
		return s.blameCache(err)
	} else if free := s.client.freeBytes(s.folder.path("blobs")); needed > free {
		return fault.Inputf("the download needs %s, and the disk of %s has %s free; make room, or set HF_HOME",
			FormatBytes(needed), s.folder.cache, FormatBytes(free))
	}
	meter.tell()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for _, name := range missing {
		group.Go(func() error {
			if err := s.fetchFile(ctx, name, func(bytes int64) { meter.set(name, bytes) }); err != nil {
				return fmt.Errorf("%s: %w", name, s.blameCache(err))
			}
			return nil
		})
	}
	err := group.Wait()
	if meter.now.Ended = true; err != nil {
		meter.now.Done = min(meter.now.Done, meter.now.Total-1)
	}
	meter.tell()
	return err
}

// blameCache adds advice to an error of the file system.
func (s *snapshot) blameCache(err error) error {
	if fault.TellsOfFullDisk(err.Error()) {
		return fault.Inputf("the disk of %s is full; make room, and the download will resume, or set HF_HOME: %w",
			s.folder.cache, err)
	} else if errors.As(err, new(*fs.PathError)) {
		return fault.Inputf("the cache cannot be written; set HF_HOME to a folder that can: %w", err)
	}
	return err
}

func (s *snapshot) fetchFile(ctx context.Context, name string, report func(bytes int64)) error {
	f := s.files[name]
	blob := s.folder.path("blobs", f.hash())
	lock, err := s.folder.lock(ctx, f.hash(), s.client.lockTimeout, func(bytes int64) { report(min(bytes, f.Size)) })
	if err != nil {
		return err
	}
	defer func() { _ = filelock.Release(lock) }()
	if !s.has(name) {
		if sizeAt(blob) != f.Size {
			err = s.download(ctx, name, blob, report)
		}
		if err == nil {
			err = link(blob, s.path(name))
		}
	}
	if err == nil {
		report(f.Size)
	}
	return err
}

// download writes a blob, whose lock the caller has. The blob appears only once it is whole, checked and durable. After
// an error the next download resumes, unless the bytes were wrong.
func (s *snapshot) download(ctx context.Context, name, blob string, report func(bytes int64)) error {
	out, err := os.OpenFile(blob+incomplete, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = out.Close() }()
	p := &partial{file: s.files[name], out: out, report: report}
	if err := p.resume(ctx); err != nil {
		return err
	}
	address := s.client.endpoint.String() + "/" + s.repo + "/resolve/" + s.revision +
		(&url.URL{Path: "/" + name}).EscapedPath()
	delays := s.client.retries.Backoff()
	for failures, furthest, corrupt := 0, p.bytes, false; ; {
		if err = nil; p.bytes < p.Size {
			err = s.client.get(ctx, address, p.bytes, s.client.downloadTimeout, p.receive)
		}
		if p.bytes > furthest {
			failures, furthest = 0, p.bytes
			delays.Reset()
		}
		switch failures++; {
		case err == nil && hex.EncodeToString(p.sum.Sum(nil)) == p.hash():
			if err := out.Sync(); err != nil {
				return err
			}
			return os.Rename(out.Name(), blob)
		case err == nil || errors.Is(err, errCorrupt):
			if corrupt { // the first time, the fault may have been in what was resumed
				_ = os.Remove(out.Name())
				return fault.Input(cmp.Or(err, fmt.Errorf("%w: it does not match its hash %s", errCorrupt, p.hash())))
			} else if err := p.restart(); err != nil {
				return err
			}
			failures, furthest, corrupt = 0, 0, true
		case !errors.Is(err, ErrUnavailable):
			return err
		case failures >= maxAttempts && p.bytes > 0:
			return fmt.Errorf("the download is truncated, at %d of %d bytes; run again to resume it: %w", p.bytes,
				p.Size, err)
		case failures >= maxAttempts:
			return err
		case !delays.Wait(ctx):
			return ctx.Err()
		}
	}
}

// A partial is the start of a file on the disk, with its running hash.
type partial struct {
	file
	out    *os.File
	bytes  int64
	sum    hash.Hash
	report func(bytes int64)
}

func (p *partial) resetSum() {
	if p.bytes, p.sum = 0, sha256.New(); p.SHA256 == "" { // Git hashes a header first
		p.sum = sha1.New()
		_, _ = fmt.Fprintf(p.sum, "blob %d\x00", p.Size)
	}
}

func (p *partial) restart() error {
	p.resetSum()
	return p.out.Truncate(0)
}

// resume hashes what an earlier download left.
func (p *partial) resume(ctx context.Context) error {
	left := sizeAt(p.out.Name())
	if left > p.Size {
		return p.restart()
	}
	for p.resetSum(); p.bytes < left && ctx.Err() == nil; p.report(left) {
		n, err := io.CopyN(p.sum, p.out, min(left-p.bytes, 64<<20))
		if p.bytes += n; err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (p *partial) Write(b []byte) (int, error) {
	if p.bytes+int64(len(b)) > p.Size {
		return 0, fmt.Errorf("%w: it has more than its %d bytes", errCorrupt, p.Size)
	}
	n, err := p.out.Write(b)
	p.sum.Write(b[:n])
	p.bytes += int64(n)
	p.report(p.bytes)
	return n, err
}

// receive appends the answer to a request for the rest of the file.
func (p *partial) receive(r *http.Response) error {
	if r.StatusCode == http.StatusOK { // the server ignores ranges
		if err := p.restart(); err != nil {
			return err
		}
	} else if !strings.HasPrefix(r.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", p.bytes)) {
		return fmt.Errorf("%w: the server sent another range than was asked for", errCorrupt)
	}
	_, err := io.CopyBuffer(p, r.Body, make([]byte, 256<<10))
	if p.bytes == p.Size && errors.Is(err, ErrUnavailable) {
		return nil
	} else if err == nil && p.bytes < p.Size {
		return fmt.Errorf("%w: its answer ended early", ErrUnavailable)
	}
	return err
}
