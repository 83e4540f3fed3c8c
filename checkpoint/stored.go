package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/piece"
	"github.com/gyre/gyre/internal/sys/storage"
)

// Stored is a checkpoint that is loaded lazily: its tensors have only names and shapes until [Stored.Fill] reads their
// values. It is for a reader that wants only a shard, or has its own memory for the values.
type Stored struct {
	Checkpoint
	open               func(name string) (io.ReadCloser, error)
	weights, optimizer []fileInfo
	wrapError          func(error) error
	locations          []Location
}

// Inspect is [Load] without the values.
func Inspect(ctx context.Context, path string) (*Stored, error) {
	return inspect(ctx, path, Latest, parts{})
}

// Skim is [Inspect] for a reader that builds no model. It leaves out the attachment, which may be large, and the
// optimizer's state.
func Skim(ctx context.Context, path string) (*Stored, error) {
	return inspect(ctx, path, Latest, parts{noAttachment: true, noOptimizer: true})
}

// parts says which files a reader does without. They need not be there.
type parts struct{ noAttachment, noOptimizer bool }

func inspect(ctx context.Context, path string, find finder, want parts) (s *Stored, err error) {
	err = readFound(ctx, path, find, func(dir string) (err error) {
		if s, err = want.inspect(func(name string) (io.ReadCloser, error) {
			return openFile(ctx, storage.Join(dir, name))
		}); err == nil {
			s.wrapError = func(err error) error { return unreadable(ctx, dir, err) }
		}
		return err
	})
	return s, err
}

// InspectFiles is [Inspect] for a checkpoint whose files come from open.
func InspectFiles(open func(name string) (io.ReadCloser, error)) (*Stored, error) {
	return parts{}.inspect(open)
}

func (want parts) inspect(open func(name string) (io.ReadCloser, error)) (*Stored, error) {
	read := func(name string, limit int64) ([]byte, error) {
		f, err := open(name)
		if err != nil {
			return nil, inFile(name, err)
		}
		defer func() { _ = f.Close() }()
		return io.ReadAll(io.LimitReader(f, limit))
	}
	m, err := readManifest(read)
	if err != nil {
		return nil, err
	}
	s := &Stored{Checkpoint: *m.checkpoint(), open: open, wrapError: func(err error) error { return err }}
	if !want.noAttachment {
		if s.Attachment, err = m.attachment(read); err != nil {
			return nil, err
		}
	}
	if s.weights, err = m.files(weightsFile); err == nil && !want.noOptimizer {
		s.optimizer, err = m.files(optimizerFile)
	}
	if err == nil { // the first shard lists all that the ranks have in common
		s.Weights, err = s.list(s.weights[:1])
	}
	if err == nil && !want.noOptimizer {
		s.Optimizer, err = s.list(s.optimizer[:1])
	}
	return s, err
}

// IsOptimizerFile reports whether a file of a checkpoint holds the optimizer's state, which [UsePreferred] never reads.
func IsOptimizerFile(name string) bool { return strings.HasSuffix(name, optimizerFile) }

// OpenFile opens one file of the checkpoint that [Load] would read.
func OpenFile(ctx context.Context, path, name string) (io.ReadCloser, error) {
	dir, err := Latest(ctx, path)
	if err != nil {
		return nil, err
	} else if name != manifestFile && name != weightsFile && name != optimizerFile && !isAdded(name) {
		return nil, fault.Inputf("a checkpoint has no file such as %q", name)
	}
	return openFile(ctx, storage.Join(dir, name))
}

type openedFile struct {
	io.ReadCloser
	file *storage.File
	at   int64
	// nearby is the longest gap that is quicker to read than to start again after.
	nearby int64
}

func (f *openedFile) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	f.at += int64(n)
	return n, err
}

func (f *openedFile) Close() error { return errors.Join(f.ReadCloser.Close(), f.file.Close()) }

func openFile(ctx context.Context, path string) (io.ReadCloser, error) {
	file, err := storage.Open(ctx, storage.Object{Path: path})
	if err != nil {
		return nil, err
	}
	f := &openedFile{ReadCloser: file.Reader(), file: file}
	if storage.IsURL(path) {
		f.nearby = 4 << 20
	}
	return f, nil
}

// skip passes over n bytes, without reading them if r is an opened file.
func skip(r io.Reader, n int64) error {
	if f, can := r.(*openedFile); can && n > f.nearby {
		_ = f.ReadCloser.Close()
		f.at += n
		f.ReadCloser = f.file.ReaderFrom(f.at)
		return nil
	}
	_, err := io.CopyN(io.Discard, r, n)
	return err
}

func inFile(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing", name)
	}
	return fmt.Errorf("%s: %w", name, err)
}

// A headerError says that a file is not safetensors.
type headerError struct{ error }

// scan passes a file's tensors and a reader of their values to visit. If visit reports that it has read the values,
// scan verifies the checksum.
func (s *Stored) scan(f fileInfo, visit func([]storedTensor, io.Reader) (read bool, _ error)) (err error) {
	defer func() {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = fmt.Errorf("%s has fewer than %d bytes", f.File, f.Bytes)
		} else if err != nil {
			err = inFile(f.File, err)
		}
	}()
	content, err := s.open(f.File)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	sum := crc32.New(castagnoli)
	r := io.Reader(content)
	if f.CRC32C != "" {
		r = io.TeeReader(content, sum)
	}
	var length uint64
	if f.Bytes < 8 {
		return headerError{errHeaderLength}
	} else if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return err
	} else if length > uint64(min(maxHeaderBytes, f.Bytes-8)) {
		return headerError{errHeaderLength}
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(r, header); err != nil {
		return err
	}
	tensors, err := decodeHeader(header, int(f.Bytes)-8-len(header))
	if err != nil {
		return headerError{err}
	}
	read, err := visit(tensors, r)
	if err == nil && read && f.CRC32C != "" && f.CRC32C != fmt.Sprintf("%08x", sum.Sum32()) {
		err = errors.New("it does not match its checksum")
	}
	return err
}

func (s *Stored) list(files []fileInfo) (all []Tensor, err error) {
	for i := 0; i < len(files) && err == nil; i++ {
		err = s.scan(files[i], func(tensors []storedTensor, _ io.Reader) (bool, error) {
			for _, t := range tensors {
				all = append(all, Tensor{Name: t.Name, Shape: t.Shape})
			}
			return false, nil
		})
	}
	return all, err
}

// Fill reads the Data of each tensor, or slice of one, from the stored tensor of the same name, which must have the
// same shape. A tensor that is not stored keeps its values. Fill starts with shard number first, buffers a few MiB, and
// reads only the files that hold something wanted. After an error the values are undefined.
func (s *Stored) Fill(weights, optimizer []Tensor, first int) error {
	err := s.fill(weights, s.weights, first)
	if err == nil {
		err = s.fill(optimizer, s.optimizer, first)
	}
	if err != nil {
		return s.wrapError(err)
	}
	return nil
}

// WeightsSHA256 is [Checkpoint.WeightsSHA256] of the stored values. It holds 256 MiB of them at a time, or one larger
// tensor.
func (s *Stored) WeightsSHA256() (string, error) {
	const most, maxValues = 1 << 26, 1 << 34
	header, err := encodeHeader(s.Weights, nil)
	if err != nil {
		return "", err
	}
	h := sha256.New()
	h.Write(header)
	for rest := s.Weights; len(rest) > 0; {
		var some []Tensor
		for values := 0; len(rest) > 0 && (some == nil || values+sizeOf(rest[0].Shape) <= most); rest = rest[1:] {
			t := rest[0]
			if sizeOf(t.Shape) > maxValues {
				return "", fault.Inputf("tensor %q is over the limit of %d values", t.Name, maxValues)
			}
			t.Data = make([]float32, sizeOf(t.Shape))
			some, values = append(some, t), values+len(t.Data)
		}
		if err := s.Fill(some, nil, 0); err != nil {
			return "", err
		}
		for _, t := range some {
			h.Write(floatBytes(t.Data))
		}
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

// wanted is a tensor that is being filled.
type wanted struct {
	Tensor
	found  bool
	filled int
}

// read takes what w wants of a stored tensor, whose values are next in r. bytes has room for as many of any type as
// values has.
func (w *wanted) read(t storedTensor, r io.Reader, bytes []byte, values []float32) error {
	inPlace := w.Piece.Whole() && t.Piece.Whole() && len(w.Data) == t.values
	for lo := 0; lo < t.values; lo += len(values) {
		n := min(len(values), t.values-lo)
		dst, src := values[:n], bytes[:n*t.size]
		if inPlace {
			dst = w.Data[lo : lo+n]
		}
		if t.typeName == "F32" {
			src = floatBytes(dst)
		}
		if _, err := io.ReadFull(r, src); err != nil {
			return err
		} else if t.typeName != "F32" {
			t.convert(dst, src)
		}
		if !inPlace {
			n = piece.Copy(w.Piece, w.Data, t.Piece.From(lo), dst)
		}
		w.filled += n
	}
	return nil
}

func (s *Stored) fill(tensors []Tensor, files []fileInfo, first int) error {
	open := map[string]*wanted{}
	for _, t := range tensors {
		if len(t.Data) > 0 {
			open[t.Name] = &wanted{Tensor: t}
		}
	}
	useful := func(t storedTensor) bool {
		w := open[t.Name]
		if w != nil {
			w.found = true
		}
		return w != nil && slices.Equal(w.Shape, t.Shape) && piece.Overlap(w.Piece, len(w.Data), t.Piece, t.values) > 0
	}
	const chunk = 1 << 18
	bytes, values := make([]byte, 8*chunk), make([]float32, chunk)
	visit := func(stored []storedTensor, r io.Reader) (bool, error) {
		if !slices.ContainsFunc(stored, useful) {
			return false, nil
		}
		var unwanted int64
		for _, t := range stored {
			if !useful(t) {
				unwanted += t.bytes()
				continue
			} else if err := skip(r, unwanted); err != nil {
				return false, err
			}
			w := open[t.Name]
			if err := w.read(t, r, bytes, values); err != nil {
				return false, err
			} else if unwanted = 0; w.filled == len(w.Data) {
				delete(open, t.Name)
			}
		}
		return true, skip(r, unwanted)
	}
	for i := 0; i < len(files) && len(open) > 0; i++ {
		if err := s.scan(files[(first+i)%len(files)], visit); err != nil {
			return err
		}
	}
	for _, t := range tensors {
		if w := open[t.Name]; w != nil && w.found {
			return errPieces(t.Name)
		}
	}
	return nil
}
