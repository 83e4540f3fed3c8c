package export

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/sys/atomicfile"
	"github.com/gyre/gyre/internal/sys/storage"
)

// A file is one of a folder's. Its name has slashes.
type file struct {
	name  string
	write func(io.Writer) error
}

func textFile(name, text string) file {
	return file{name, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}}
}

func jsonFile(name string, content any) file {
	return file{name, func(w io.Writer) error {
		e := json.NewEncoder(w)
		e.SetIndent("", "  ")
		e.SetEscapeHTML(false)
		return e.Encode(content)
	}}
}

// An object is one of JSON.
type object = map[string]any

// parseObject reads a published config, which was checked. It keeps numbers as they are written, since Python tells 1.0
// from 1.
func parseObject(text string) (o object) {
	d := json.NewDecoder(strings.NewReader(text))
	if d.UseNumber(); d.Decode(&o) != nil || o == nil {
		return object{}
	}
	return o
}

// writeFile makes one that appears whole or not at all.
func writeFile(ctx context.Context, path string, write func(io.Writer) error) error {
	file, err := storage.Create(ctx, path)
	if err != nil {
		return storage.Blame(fmt.Errorf("--out: %w", err))
	}
	defer file.Abort()
	buffered := bufio.NewWriter(file)
	if err := write(buffered); err != nil {
		return err
	} else if err := buffered.Flush(); err != nil {
		return err
	}
	return file.Commit()
}

// checkUnused refuses anything but a new or an empty folder.
func checkUnused(ctx context.Context, folder string) error {
	found, err := storage.Stat(ctx, folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return storage.Blame(fmt.Errorf("--out: %w", err))
	case found.Folder && !storage.IsURL(folder):
		if entries, err := os.ReadDir(folder); err != nil || len(entries) == 0 {
			return storage.Blame(err)
		}
	}
	return fault.Inputf("--out: %s exists and is not an empty folder; remove it, or name another", folder)
}

// writeFolder fills a hidden folder, and renames it. A bucket cannot rename, so the file that readers look for first must
// be the last of files.
func writeFolder(ctx context.Context, out string, files []file) (*Result, error) {
	r, folder, local := new(Result), out, !storage.IsURL(out)
	target, err := filepath.EvalSymlinks(out)
	if err != nil {
		target = filepath.Clean(out)
	}
	if local {
		folder = filepath.Join(filepath.Dir(target), ".gyre-export-"+rand.Text())
		defer func() { _ = os.RemoveAll(folder) }()
	}
	for _, f := range files {
		path := storage.Join(folder, strings.Split(f.name, "/")...)
		if local {
			if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
				return nil, storage.Blame(fmt.Errorf("--out: %w", err))
			}
		}
		if err := writeFile(ctx, path, f.write); err != nil {
			return nil, err
		}
		r.Files = append(r.Files, storage.Join(out, strings.Split(f.name, "/")...))
	}
	if !local {
		return r, nil
	}
	// Unlike os.Rename, the system's call replaces an empty folder, and nothing else.
	if err := syscall.Rename(folder, target); err != nil {
		return nil, fault.Inputf("--out: %s: %w", out, err)
	}
	return r, atomicfile.Sync(filepath.Dir(target))
}
