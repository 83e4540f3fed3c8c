package text

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"

	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/tokenizer"
	"github.com/gyre/gyre/internal/base/textcodec"
	"github.com/gyre/gyre/internal/sys/storage"
)

// tokenizer builds the schema's tokenizer when it is first needed. It returns nil if there is none.
func (t *Kind) tokenizer() (*tokenizer.Tokenizer, error) {
	if len(t.Tokenizer) > 0 {
		t.once.Do(func() { t.parsed, t.parseErr = unpackTokenizer(t.Tokenizer) })
	}
	return t.parsed, t.parseErr
}

// frame returns the special tokens around one text or two.
func (t *Kind) frame(texts int) (tokenizer.Frame, error) {
	if parsed, err := t.tokenizer(); parsed == nil {
		return tokenizer.Bare(texts), err
	}
	return t.parsed.Frame(texts)
}

// TokenizerJSON is as the method of data.Schema.
func (t *Kind) TokenizerJSON() []byte {
	content, _ := decompress(t.Tokenizer) // the schema was checked
	return content
}

// A parsedTokenizer is one with its stored form.
type parsedTokenizer struct {
	packed []byte
	*tokenizer.Tokenizer
}

// latest is the last that was parsed. A process makes several schemas with one tokenizer, which is slow to parse.
var latest atomic.Pointer[parsedTokenizer]

func unpackTokenizer(packed []byte) (*tokenizer.Tokenizer, error) {
	if known := latest.Load(); known != nil && bytes.Equal(known.packed, packed) {
		return known.Tokenizer, nil
	}
	content, err := decompress(packed)
	if err != nil {
		return nil, err
	}
	parsed, err := tokenizer.Parse(content)
	if err == nil {
		latest.Store(&parsedTokenizer{packed, parsed})
	}
	return parsed, err
}

func decompress(packed []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, tokenizer.MaxBytes+1))
}

// packTokenizer returns the stored form of a tokenizer.json.
func packTokenizer(content []byte) ([]byte, error) {
	var compact, packed bytes.Buffer
	if err := json.Compact(&compact, content); err != nil {
		return nil, fmt.Errorf("this is not a tokenizer.json: %w", err)
	}
	w := gzip.NewWriter(&packed)
	_, err := compact.WriteTo(w)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// readTokenizer takes in a tokenizer, given by its file's path or its folder's.
func (t *Kind) readTokenizer(ctx context.Context, path string) (err error) {
	if err := storage.Check(path); err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w; name a tokenizer.json, or a folder with that, with vocab.txt or with vocab.json and "+
				"merges.txt, since Gyre downloads none", err)
		}
		if err != nil {
			err = storage.Blame(fmt.Errorf("the tokenizer %s: %w", path, err))
		}
	}()
	found, err := storage.Stat(ctx, path)
	if err != nil {
		return err
	}
	dir, name := path, ""
	if !found.Folder {
		dir, name = storage.Dir(path), storage.Base(path)
	}
	var f tokenizer.Files
	var errs [4]error
	f.Config, errs[0] = readIfThere(ctx, dir, "tokenizer_config.json")
	f.Added, errs[1] = readIfThere(ctx, dir, "added_tokens.json")
	f.SpecialsMap, errs[2] = readIfThere(ctx, dir, "special_tokens_map.json")
	f.Model, errs[3] = readIfThere(ctx, dir, "config.json")
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	content, err := tokenizerJSON(ctx, f, path, dir, name)
	if err == nil && t.Rows != schema.Stream {
		content, err = f.AsLoaded(content)
	}
	if err == nil {
		t.Tokenizer, err = packTokenizer(content)
	}
	if err != nil {
		return err
	}
	parsed, err := t.tokenizer()
	if err != nil {
		return err
	}
	specials, err := f.SpecialTokens()
	if err != nil {
		return err
	}
	if id, ok := parsed.EndOfText(f.EndOfText()); ok {
		t.EndOfText = &id
		specials["eos_token"] = cmp.Or(specials["eos_token"], parsed.Decode([]int{int(id)}))
	}
	if t.IsForEncoder() {
		return nil
	}
	return t.readChatSettings(ctx, dir, f.Config, specials)
}

// tokenizerJSON reads the file at path or, if name is "", the folder's. It converts the older forms.
func tokenizerJSON(ctx context.Context, f tokenizer.Files, path, dir, name string) (content []byte, err error) {
	switch name {
	case "":
		if content, err = readIfThere(ctx, dir, "tokenizer.json"); content != nil || err != nil {
			return content, err
		}
		if f.Vocab, err = readIfThere(ctx, dir, "vocab.json"); f.Vocab == nil && err == nil {
			f.Words, err = readIfThere(ctx, dir, "vocab.txt")
		}
	case "vocab.txt":
		f.Words, err = readTokenizerFile(ctx, path)
	case "vocab.json", "merges.txt":
	default:
		return readTokenizerFile(ctx, path)
	}
	if err == nil && f.Words == nil && f.Vocab == nil {
		f.Vocab, err = readTokenizerFile(ctx, storage.Join(dir, "vocab.json"))
	}
	if err == nil && f.Words == nil {
		f.Merges, err = readTokenizerFile(ctx, storage.Join(dir, "merges.txt"))
	}
	if err != nil {
		return nil, err
	}
	return f.JSON()
}

// readIfThere returns nil for a file that a folder lacks.
func readIfThere(ctx context.Context, dir, name string) ([]byte, error) {
	content, err := readTokenizerFile(ctx, storage.Join(dir, name))
	// A bucket that may not be listed reports an absent key as forbidden.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && storage.IsURL(dir) {
		return nil, nil
	}
	return content, err
}

func readTokenizerFile(ctx context.Context, path string) ([]byte, error) {
	f, err := storage.Open(ctx, storage.Object{Path: path})
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if f.Size() > tokenizer.MaxBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", tokenizer.MaxBytes>>20)
	}
	content := make([]byte, f.Size())
	if _, err := f.ReadAt(content, 0); err != nil {
		return nil, err
	}
	return textcodec.Decode(content, "")
}
