package hf

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf/weightfiles"
	"github.com/gyre/gyre/internal/sys/storage"
)

// A Part is a file of a model's folder: its Text if that is set, and otherwise the stored Object.
type Part struct {
	Name   string
	Object storage.Object
	Text   []byte
}

// Parts returns the files that another machine needs to open a model or an adapter, which it downloads if it must. An
// adapter's config then names its base by an absolute path or a commit. allow sees that base before anything reads it.
func Parts(ctx context.Context, weights string, allow func(base string) error) (parts []Part, _ error) {
	dir, err := Weights(ctx, weights)
	if err != nil {
		return nil, err
	}
	files, err := OpenWeights(ctx, dir)
	if err != nil {
		return nil, err
	}
	names := slices.Concat(weightfiles.Settings, weightfiles.Vocabularies)
	names = slices.DeleteFunc(names, func(name string) bool { return name == adapterFile })
	for _, l := range files.Locations() {
		names = append(names, storage.Base(l.Path))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		found, err := storage.Stat(ctx, storage.Join(dir, strings.Split(name, "/")...))
		if err == nil {
			parts = append(parts, Part{Name: name, Object: found.Object})
		} else if !errors.Is(err, fault.ErrInput) {
			return nil, err
		}
	}
	c, fields, err := readAdapterConfig(ctx, dir)
	if fields == nil || err != nil {
		return parts, err
	} else if err := c.pinBase(ctx, fields, allow); err != nil {
		return nil, err
	}
	text, err := json.Marshal(fields)
	return append(parts, Part{Name: adapterFile, Text: text}), err
}

// pinBase changes the fields of the config.
func (c *adapterConfig) pinBase(ctx context.Context, fields map[string]any, allow func(string) error) (err error) {
	base := c.Base
	if base == "" {
		return nil
	} else if !storage.IsURL(base) {
		base = c.base(ctx)
	}
	if !storage.IsURL(base) && !IsHub(base) {
		if base, err = filepath.Abs(base); err != nil {
			return err
		}
	}
	if err := allow(base); err != nil {
		return err
	} else if !IsHub(base) {
		fields[baseField] = base
		return nil
	}
	base, err = Pin(ctx, base)
	fields[baseField], fields["revision"], _ = strings.Cut(strings.TrimPrefix(base, "hf://"), "@")
	return err
}
