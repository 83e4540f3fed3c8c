// Package depot keeps files, such as programs, under the names of their SHA-256.
package depot

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"
)

const (
	// MaxBytes bounds one file.
	MaxBytes = 64 << 30
	// A sweep spares the files that were used last, and any that was used of late.
	spareCount = 8
	spareAge   = time.Hour
)

var namePattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// A Depot is a folder, which several processes may share.
type Depot string

// IsName reports whether a file in a depot could have this name.
func IsName(name string) bool { return namePattern.MatchString(name) }

func nameOf(r io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Path is where the file of a name is.
func (d Depot) Path(name string) string { return filepath.Join(string(d), name) }

// Use reports whether the depot has a file, which it then keeps for a while.
func (d Depot) Use(name string) bool {
	return d != "" && IsName(name) && os.Chtimes(d.Path(name), time.Time{}, time.Now()) == nil
}

// Add stores what r has, whole or not at all, and returns its name. The file can be run.
func (d Depot) Add(r io.Reader) (string, error) {
	if d == "" {
		return "", errors.New("there is no folder for it")
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(string(d), ".part")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
	limited := &io.LimitedReader{R: r, N: MaxBytes + 1}
	name, err := nameOf(io.TeeReader(limited, file))
	if limited.N == 0 {
		err = fmt.Errorf("the file is larger than the limit of %d GiB", MaxBytes>>30)
	}
	if err == nil {
		err = errors.Join(file.Chmod(0o700), file.Sync())
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	// A file that is open for writing cannot be run, and a child that was being forked meanwhile has
	// it open until its exec. The lock goes with the last such copy.
	if reader, err := os.Open(file.Name()); err == nil {
		_ = syscall.Flock(int(reader.Fd()), syscall.LOCK_SH)
		_ = reader.Close()
	}
	return name, os.Rename(file.Name(), d.Path(name))
}

// Sweep removes old files, but for those that are needed.
func (d Depot) Sweep(needed []string) {
	entries, _ := os.ReadDir(string(d))
	var files []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !slices.Contains(needed, info.Name()) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, file := range files {
		if (i >= spareCount || !IsName(file.Name())) && time.Since(file.ModTime()) > spareAge {
			_ = os.Remove(d.Path(file.Name()))
		}
	}
}
