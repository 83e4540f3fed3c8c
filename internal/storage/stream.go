package storage

import (
	"errors"
	"io"
	"io/fs"
)

// A stream reads a range of an object. When a request fails, it asks for the rest.
type stream struct {
	file        *File
	offset, end int64
	failed      failures
	err         error

	body     io.ReadCloser // nil between requests
	watchdog *watchdog
}

func (f *File) stream(offset, end int64) *stream { return &stream{file: f, offset: offset, end: end} }

func (s *stream) Read(p []byte) (int, error) {
	for s.err == nil && len(p) > 0 {
		if s.offset >= s.end {
			return 0, io.EOF
		}
		n, err := s.try(p[:min(int64(len(p)), s.end-s.offset)])
		s.offset += int64(n)
		if err != nil || s.offset == s.end {
			err = s.hangUp(err)
		}
		if n > 0 {
			s.failed = failures{}
			return n, nil
		}
		if err != nil {
			s.err = s.failed.wait(s.file.ctx, s.file.remote.location, err)
		}
	}
	return 0, s.err
}

// try reads from the open request, or from a new one. The watchdog runs only meanwhile, since the
// caller may take its time between reads.
func (s *stream) try(p []byte) (int, error) {
	if s.body == nil {
		s.watchdog = watch(s.file.ctx, stallLimit)
		r := s.file.remote
		body, version, err := r.store.Get(s.watchdog.ctx, r.key, s.offset, s.end-s.offset)
		if err != nil {
			return 0, err
		}
		if s.body = body; version != s.file.object.Version {
			return 0, errChanged
		}
	}
	s.watchdog.Reset(stallLimit)
	defer s.watchdog.Stop()
	n, err := s.body.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // unless these were the last bytes, and then Read ignores it
	}
	return n, err
}

// hangUp ends the request, if there is one, and returns err as its watchdog explains it.
func (s *stream) hangUp(err error) error {
	if s.body != nil {
		_ = s.body.Close()
	}
	if s.watchdog != nil {
		err = s.watchdog.end(err)
	}
	s.body, s.watchdog = nil, nil
	return err
}

func (s *stream) Close() error {
	s.err = fs.ErrClosed
	return s.hangUp(nil)
}
