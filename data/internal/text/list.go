package text

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/data/internal/format/jsonfile"
	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/format/tokenfile"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/internal/sys/storage"
)

// A corpusKind is the one kind of file that a corpus is read from.
type corpusKind string

const (
	plainText  corpusKind = "text files"
	textTable  corpusKind = "tables"
	tokenArray corpusKind = "arrays of tokens"
)

var (
	textTableName = regexp.MustCompile(`(?i)\.(parquet|parq|pq|jsonl|ndjson)` + input.CompressedSuffix)
	tokenNPYName  = regexp.MustCompile(`(?i)\.npy$`)
	tokenBinName  = regexp.MustCompile(`(?i)\.bin$`)
	// aboutName matches the files that may lie beside data of any kind.
	aboutName = regexp.MustCompile(`(?i)^(readme|licen[cs]e)(\.|$)`)
)

// corpusKindOf returns the kind that a file's name suggests. It is not sure of names that a folder of
// source code has too.
func corpusKindOf(name string) (kind corpusKind, sure bool) {
	switch {
	case textTableName.MatchString(name):
		return textTable, true
	case input.DataName.MatchString(name):
		return textTable, false
	case tokenNPYName.MatchString(name):
		return tokenArray, true
	case tokenBinName.MatchString(name):
		return tokenArray, false
	}
	return plainText, !aboutName.MatchString(name)
}

// mainKind returns the kind with the most bytes, among the files whose kind is sure if there are any.
func mainKind(files []storage.Object) corpusKind {
	sizes := map[bool]map[corpusKind]int64{false: {}, true: {}}
	for _, o := range files {
		if kind, sure := corpusKindOf(storage.Base(o.Path)); sure || kind != plainText {
			sizes[sure][kind] += o.Size
		}
	}
	for _, sure := range []bool{true, false} {
		most := plainText
		for _, kind := range []corpusKind{textTable, tokenArray} {
			if sizes[sure][kind] > sizes[sure][most] {
				most = kind
			}
		}
		if sizes[sure][most] > 0 {
			return most
		}
	}
	return plainText
}

// find decides the corpus's kind and its files.
func (c *corpus) find(ctx context.Context) (err error) {
	switch {
	case c.Format != "" || c.Structs != nil || c.codec.IsForEncoder() && !c.Predicting:
		c.kind = textTable
	case c.Content != nil:
		c.kind = corpusKindIn(*c.Content)
	default:
		if err := c.listAll(ctx); err != nil {
			return err
		}
		c.kind = mainKind(c.Files)
	}
	switch {
	case c.InMemory():
		c.Files = []storage.Object{{}}
	case c.kind == textTable:
		c.Files, c.Notes, err = input.ListTables(ctx, c.Path)
	default:
		c.keepKind()
	}
	if err == nil {
		c.Files, err = c.WithoutExcepted(ctx, c.Files, input.ListVisible)
	}
	return err
}

func corpusKindIn(content []byte) corpusKind {
	switch {
	case bytes.HasPrefix(content, []byte(tokenfile.Magic)):
		return tokenArray
	case jsonfile.Sniff(content) ||
		bytes.HasPrefix(content, []byte("PAR1")) && bytes.HasSuffix(content, []byte("PAR1")):
		return textTable
	}
	return plainText
}

// listAll leaves out only hidden files: a README or an __init__.py is text like another.
func (c *corpus) listAll(ctx context.Context) (err error) {
	hidden := map[string]bool{}
	skip := func(name string, _ bool) bool {
		if strings.HasPrefix(name, ".") {
			hidden[name] = true
		}
		return hidden[name]
	}
	c.Files, _, err = input.ListWith(ctx, c.Path,
		func(ctx context.Context, folder string) ([]storage.Object, []string, error) {
			files, err := storage.Walk(ctx, folder, skip)
			return files, nil, err
		}, skip)
	if pattern := storage.Base(c.Path); hidden[pattern] { // it asks for them
		clear(hidden)
	}
	if len(hidden) > 0 {
		c.Notes = []string{"left out what is hidden: " + table.List(slices.Sorted(maps.Keys(hidden)))}
	}
	return err
}

// keepKind drops the files of other kinds. Among text files, a table that may be text is text.
func (c *corpus) keepKind() {
	var others []string
	c.Files = slices.DeleteFunc(c.Files, func(o storage.Object) bool {
		kind, sure := corpusKindOf(storage.Base(o.Path))
		other := kind != c.kind && (c.kind != plainText || kind != textTable || sure)
		if other {
			others = append(others, storage.Base(o.Path))
		}
		return other
	})
	if len(others) > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("read the %s, and left out %s: %s", c.kind,
			table.Count(len(others), "other file"), table.List(others)))
	}
}
