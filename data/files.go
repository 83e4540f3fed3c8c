package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/suggest"
)

var (
	// aside matches the names that a folder or a wildcard leaves out without a word.
	aside = regexp.MustCompile(`(?i)^[._]|^~\$|^(readme|licen[cs]e)(\.(txt|rst))?$|\.md$`)
	// dataName matches the names that mark a file as data.
	dataName = regexp.MustCompile(`(?i)\.(csv|tsv|parquet|parq|pq)(\.(gz|gzip|zst|zstd|snappy))?$`)
)

// listFiles returns the files that path means, in the order of their rows, and notes on any that it
// leaves out.
func listFiles(path string) (files, notes []string, err error) {
	info, err := os.Stat(path)
	switch {
	case path == "":
		err = errors.New("no data is given: name a file, a folder or a glob")
	case err == nil && !info.IsDir():
		return []string{path}, nil, nil
	case err == nil:
		files, notes, err = listFolder(path)
	case strings.Contains(path, "://"):
		err = fmt.Errorf("%s: reading from a URL is not supported; copy the data to a local folder", path)
	case strings.ContainsAny(path, "*?["):
		files, notes, err = listGlob(path)
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%s: %w%s", path, errors.Unwrap(err), nearestFile(path))
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: no data file is there", path)
	}
	return files, notes, fault.Input(err)
}

// nearestFile suggests a data file from the folder where path should be.
func nearestFile(path string) string {
	entries, _ := os.ReadDir(filepath.Dir(path)) // an unreadable folder just gives no hint
	var names []string
	for _, entry := range entries {
		if dataName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return suggest.Hint(filepath.Base(path), names)
}

// listFolder takes the files with a data extension, or all files if none has one.
func listFolder(folder string) (files, notes []string, err error) {
	all, err := walk(folder, nil)
	var others []string
	for _, file := range all {
		if dataName.MatchString(file) {
			files = append(files, file)
		} else {
			others = append(others, file)
		}
	}
	if len(files) == 0 {
		return others, nil, err
	}
	if len(others) > 0 {
		notes = []string{fmt.Sprintf("left out %s not named as CSV or Parquet: %s", count(len(others), "file"), list(others))}
	}
	return files, notes, err
}

// walk lists the files under folder, each folder's entries sorted by name. It follows links, except
// to a folder that it is already inside.
func walk(folder string, inside []fs.FileInfo) (files []string, err error) {
	self, err := os.Stat(folder)
	if err != nil || slices.ContainsFunc(inside, func(outer fs.FileInfo) bool { return os.SameFile(outer, self) }) {
		return nil, err
	}
	if !self.IsDir() {
		return []string{folder}, nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !aside.MatchString(entry.Name()) {
			below, err := walk(filepath.Join(folder, entry.Name()), append(inside, self))
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		}
	}
	return files, nil
}

func listGlob(pattern string) (files, notes []string, err error) {
	matches, err := glob(pattern)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", pattern, err)
	}
	for _, match := range matches {
		if aside.MatchString(filepath.Base(match)) && !aside.MatchString(filepath.Base(pattern)) {
			continue
		}
		if info, err := os.Stat(match); err != nil || !info.IsDir() {
			files = append(files, match)
			continue
		}
		below, more, err := listFolder(match)
		if err != nil {
			return nil, nil, err
		}
		files, notes = append(files, below...), append(notes, more...)
	}
	if len(files) == 0 {
		return nil, nil, fmt.Errorf("%s: no file matches the pattern", pattern)
	}
	return files, notes, nil
}

// glob is filepath.Glob, in which "**/" before the file's name also stands for any depth of folders.
func glob(pattern string) ([]string, error) {
	top, name, deep := strings.Cut(filepath.ToSlash(pattern), "**/")
	if !deep {
		return filepath.Glob(pattern)
	}
	if strings.Contains(name, "/") || top != "" && !strings.HasSuffix(top, "/") {
		return nil, errors.New(`"**" must be the last folder of a pattern`)
	}
	tops, err := filepath.Glob(filepath.Clean(top))
	var matches []string
	for _, top := range tops {
		files, err := walk(top, nil)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if ok, _ := filepath.Match(name, filepath.Base(file)); ok { // a bad pattern matches nothing
				matches = append(matches, file)
			}
		}
	}
	return matches, err
}
