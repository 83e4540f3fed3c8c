package checkpoint

import (
	"errors"
	"io"
	"os"
)

// A disk makes every change that a save makes, so that tests can fail or cut off each in turn.
type disk interface {
	Mkdir(path string) error
	Create(path string) (diskFile, error)
	Rename(from, to string) error
	SyncDir(path string) error
	RemoveAll(path string) error
}

type diskFile interface {
	io.WriteCloser
	Sync() error
}

type osDisk struct{}

func (osDisk) Mkdir(path string) error      { return os.Mkdir(path, 0o777) }
func (osDisk) Rename(from, to string) error { return os.Rename(from, to) }
func (osDisk) RemoveAll(path string) error  { return os.RemoveAll(path) }

func (osDisk) Create(path string) (diskFile, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func (osDisk) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// writeFile returns once the file's content is durable.
func writeFile(d disk, path string, content file) error {
	f, err := d.Create(path)
	if err != nil {
		return err
	}
	for _, part := range content.parts {
		if _, err := f.Write(part); err != nil {
			return errors.Join(err, f.Close())
		}
	}
	if content.rest != nil {
		if _, err := io.Copy(f, content.rest); err != nil {
			return errors.Join(err, f.Close())
		}
	}
	return errors.Join(f.Sync(), f.Close())
}
