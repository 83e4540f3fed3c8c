package data

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/gyre/gyre/data/internal/tokenizer"
	"github.com/gyre/gyre/internal/storage"
)

// tokenizer builds the schema's tokenizer when it is first needed. It returns nil if there is none.
func (t *textSchema) tokenizer() (*tokenizer.Tokenizer, error) {
	if len(t.Tokenizer) > 0 {
		t.once.Do(func() { t.parsed, t.parseErr = unpackTokenizer(t.Tokenizer) })
	}
	return t.parsed, t.parseErr
}

func unpackTokenizer(packed []byte) (*tokenizer.Tokenizer, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(r, tokenizer.MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return tokenizer.Parse(content)
}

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

// readTokenizer takes in a tokenizer.json, given by its path or its folder's.
func (t *textSchema) readTokenizer(ctx context.Context, path string) (err error) {
	if err := storage.Check(path); err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w; name a tokenizer.json or its folder, since Gyre downloads none", err)
		}
		if err != nil {
			err = storage.Blame(fmt.Errorf("the tokenizer %s: %w", path, err))
		}
	}()
	if found, err := storage.Stat(ctx, path); err != nil {
		return err
	} else if found.Folder {
		path = storage.Join(path, "tokenizer.json")
	}
	content, err := readTokenizerFile(ctx, path)
	if err != nil {
		return err
	}
	if t.Tokenizer, err = packTokenizer(content); err != nil {
		return err
	}
	parsed, err := t.tokenizer()
	if err != nil {
		return err
	}
	name, err := endOfTextName(ctx, storage.Join(storage.Dir(path), "tokenizer_config.json"))
	if err != nil {
		return fmt.Errorf("the tokenizer_config.json beside it: %w", err)
	}
	if id, ok := parsed.EndOfText(name); ok {
		t.EndOfText = &id
	}
	return nil
}

// endOfTextName returns the eos_token of a tokenizer_config.json, or "".
func endOfTextName(ctx context.Context, path string) (string, error) {
	content, err := readTokenizerFile(ctx, path)
	// A bucket that may not be listed reports an absent key as forbidden.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && storage.IsURL(path) {
		return "", nil
	}
	var config struct {
		Token any `json:"eos_token"`
	}
	if err == nil {
		err = json.Unmarshal(content, &config)
	}
	if fields, ok := config.Token.(map[string]any); ok {
		config.Token = fields["content"]
	}
	name, _ := config.Token.(string)
	return name, err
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
	_, err = f.ReadAt(content, 0)
	return content, err
}
