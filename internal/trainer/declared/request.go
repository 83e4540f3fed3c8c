package declared

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/jobspec"
)

// A Request is a job as its workers get it.
type Request struct {
	Job jobspec.Job
	// Resumption names this call of Train if it resumes, so that workers can tell its own states from the one that it
	// found.
	Resumption string
	// Pins has the commits of the job's models. PinFailure says why it lacks one.
	Pins       Pins   `json:",omitempty"`
	PinFailure string `json:",omitempty"`
	// Folders, unless it is nil, has all that the job may name.
	Folders []string `json:",omitempty"`
	// These are the files that hold the job's rows from memory: paths in the folder dir or, for
	// workers on other machines, names in a file store.
	TrainRows, ValidationRows string
	dir                       string
}

// SaveRows writes the job's rows from memory to temporary files.
func (d *Request) SaveRows(ctx context.Context) (err error) {
	save := func(src data.Source, name string) string {
		if err != nil || !src.InMemory() {
			return ""
		}
		if d.dir == "" {
			if d.dir, err = os.MkdirTemp("", "gyre"); err != nil {
				return ""
			}
		}
		var file *os.File
		if file, err = os.Create(filepath.Join(d.dir, name)); err != nil {
			return ""
		}
		if err = errors.Join(src.Save(ctx, file), file.Close()); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
		return file.Name()
	}
	d.TrainRows, d.ValidationRows = save(d.Job.TrainRows, "TrainRows"), save(d.Job.ValidationRows, "ValidationRows")
	return err
}

// NameRows replaces the files' paths by their names in a file store, and returns the paths by name.
func (d *Request) NameRows() (map[string]string, error) {
	paths := map[string]string{}
	for _, file := range []*string{&d.TrainRows, &d.ValidationRows} {
		if *file != "" {
			name, err := filestore.NameOf(*file)
			if err != nil {
				return nil, err
			}
			paths[name], *file = *file, name
		}
	}
	return paths, nil
}

// rowsPath is where a worker finds one of those files.
func rowsPath(file string) string {
	if filestore.IsName(file) {
		return filepath.Join(os.Getenv(protocol.FilesVar), file)
	}
	return file
}

// RemoveRows deletes what SaveRows wrote.
func (d *Request) RemoveRows() {
	if d.dir != "" {
		_ = os.RemoveAll(d.dir)
	}
}
