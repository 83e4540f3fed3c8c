// Package mapfile maps files into memory for reading.
package mapfile

import (
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

var mapped struct {
	sync.Mutex
	files []mapping
}

type mapping struct {
	info  fs.FileInfo
	bytes []byte
}

// Open returns the bytes of a file that is not empty. They stay valid as long as the process lives, which maps each
// version of a file once. Nobody may write to the file in place meanwhile, but it may be replaced or removed.
func Open(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	mapped.Lock()
	defer mapped.Unlock()
	for _, m := range mapped.files {
		if os.SameFile(m.info, info) && m.info.Size() == info.Size() && m.info.ModTime().Equal(info.ModTime()) {
			return m.bytes, nil
		}
	}
	bytes, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: path, Err: err}
	}
	mapped.files = append(mapped.files, mapping{info, bytes})
	return bytes, nil
}
