package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gyre/gyre/internal/base/retry"
	"github.com/gyre/gyre/internal/sys/atomicfile"
	"github.com/gyre/gyre/internal/sys/filelock"
)

// huggingface_hub's cache has these for each model:
//
//	models--OWNER--NAME/blobs/HASH             a file's content, or with .incomplete the start of it
//	models--OWNER--NAME/snapshots/COMMIT/FILE  a link to the blob
//	models--OWNER--NAME/.no_exist/COMMIT/FILE  empty; the commit has no such file
//	models--OWNER--NAME/trees/COMMIT.json      the commit's files
//	models--OWNER--NAME/refs/REVISION          the commit that a branch or tag last named
//	.locks/models--OWNER--NAME/HASH.lock       held while the blob is downloaded

const (
	treeVersion  = 1
	maxFileBytes = 1 << 44
	lockInterval = 50 * time.Millisecond
)

// A file is an entry of a tree. One that is stored in Git LFS has a SHA256.
type file struct {
	Size    int64  `json:"size"`
	BlobID  string `json:"blob_id"`
	SHA256  string `json:"lfs_sha256,omitempty"`
	LFSSize int64  `json:"lfs_size,omitempty"`
	XetHash string `json:"xet_hash,omitempty"`
}

func (f file) hash() string { return cmp.Or(f.SHA256, f.BlobID) }

// A tree has a commit's files by their paths.
type tree map[string]file

// valid reports whether all names and hashes stay inside the folders that they are joined to.
func (t tree) valid() bool {
	for name, f := range t {
		if !fs.ValidPath(name) || f.Size < 0 || f.Size > maxFileBytes || !sha1Pattern.MatchString(f.BlobID) ||
			f.SHA256 != "" && !sha256Pattern.MatchString(f.SHA256) {
			return false
		}
	}
	return true
}

type storedTree struct {
	Version int  `json:"format_version"`
	Files   tree `json:"files"`
}

// A folder is one model's part of the cache.
type folder struct{ cache, name string }

func (c *Client) folderOf(m Model) folder {
	return folder{c.cache, "models--" + strings.ReplaceAll(m.repo, "/", "--")}
}

func (f folder) path(names ...string) string {
	return filepath.Join(f.cache, f.name, filepath.Join(names...))
}

// remember writes a file that only saves requests. A cache may be read-only, so a failure is no error.
func remember(path string, content []byte) {
	if os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = atomicfile.Write(path, content, 0o666)
	}
}

func (f folder) ref(revision string) string {
	commit, _ := os.ReadFile(f.path("refs", revision))
	return strings.TrimSpace(string(commit))
}

func (f folder) setRef(revision, commit string) { remember(f.path("refs", revision), []byte(commit)) }

// tree returns a commit's, or nil.
func (f folder) tree(commit string) tree {
	var stored storedTree
	text, _ := os.ReadFile(f.path("trees", commit+".json"))
	if json.Unmarshal(text, &stored) != nil || stored.Version != treeVersion || !stored.Files.valid() {
		return nil
	}
	return stored.Files
}

func (f folder) setTree(commit string, files tree) {
	text, _ := json.Marshal(storedTree{treeVersion, files})
	remember(f.path("trees", commit+".json"), text)
}

// downloaded returns the files that the cache has of a commit, without their hashes.
func (f folder) downloaded(commit string) tree {
	files, snapshot := tree{}, os.DirFS(f.path("snapshots", commit))
	_ = fs.WalkDir(snapshot, ".", func(name string, _ fs.DirEntry, _ error) error {
		if info, err := fs.Stat(snapshot, name); err == nil && info.Mode().IsRegular() {
			files[name] = file{Size: info.Size()}
		}
		return nil
	})
	return files
}

// setAbsent tells Transformers that a commit lacks a file, so that it need not ask.
func (f folder) setAbsent(commit, name string) {
	if path := f.path(".no_exist", commit, name); sizeAt(path) < 0 && os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = os.WriteFile(path, nil, 0o666)
	}
}

// prepare makes the folders that a download needs, and tells backup programs that this is a cache.
func (f folder) prepare() error {
	if tag := filepath.Join(f.cache, "CACHEDIR.TAG"); sizeAt(tag) < 0 {
		remember(tag, []byte("Signature: 8a477f597d28d172789f06886806bc55\n"))
	}
	return cmp.Or(os.MkdirAll(f.path("blobs"), 0o777), os.MkdirAll(filepath.Join(f.cache, ".locks", f.name), 0o777))
}

// lock takes the lock of a blob. While another process has it, lock reports how many bytes that one has downloaded, and
// gives up once that has not changed for the patience.
func (f folder) lock(ctx context.Context, hash string, patience time.Duration, report func(int64)) (*os.File, error) {
	path := filepath.Join(f.cache, ".locks", f.name, hash+".lock")
	for bytes, changed := int64(0), time.Now(); time.Since(changed) < patience; {
		lock, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o664)
		if err != nil {
			return nil, err
		} else if err = filelock.Try(lock); err == nil && filelock.IsAt(lock, path) {
			return lock, nil
		}
		if _ = filelock.Release(lock); err != nil && !errors.Is(err, filelock.ErrHeld) {
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		if now := f.partialBytes(hash); now != bytes {
			bytes, changed = now, time.Now()
			report(bytes)
		}
		if !retry.Sleep(ctx, lockInterval) {
			return nil, ctx.Err()
		}
	}
	return nil, fmt.Errorf("another process holds %s, and has downloaded nothing for %v; end it", path, patience)
}

// partialBytes returns the size of the newest start of a blob. huggingface_hub puts a random part in its name.
func (f folder) partialBytes(hash string) (bytes int64) {
	var newest time.Time
	names, _ := fs.Glob(os.DirFS(f.path("blobs")), hash+"*"+incomplete)
	for _, name := range names {
		if info, err := os.Stat(f.path("blobs", name)); err == nil && info.ModTime().After(newest) {
			bytes, newest = info.Size(), info.ModTime()
		}
	}
	return bytes
}

// link makes a blob a file of a snapshot. On a file system without links it moves the blob, as huggingface_hub does.
func link(blob, path string) error {
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return err
	}
	if err = atomicfile.Symlink(target, path); errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return os.Rename(blob, path)
	}
	return err
}

// sizeAt returns the size of a file, or -1.
func sizeAt(path string) int64 {
	if info, err := os.Stat(path); err == nil {
		return info.Size()
	}
	return -1
}

func freeBytes(dir string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 { // some file systems have no size
		return math.MaxInt64
	}
	return int64(min(float64(stat.Bavail)*float64(stat.Bsize), 1<<62))
}
