package hub

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf/weightfiles"
)

// Pin returns the model at the commit that its revision names. A pinned model needs no request. If the hub does not
// answer, the commit is the one that the cache has for the revision.
func (c *Client) Pin(ctx context.Context, m Model) (Model, error) {
	pinned, err := c.pin(ctx, m)
	return pinned, about(m, err)
}

// Settings returns a folder with the model's configs and its tokenizer. It downloads no weights.
func (c *Client) Settings(ctx context.Context, m Model) (dir string, err error) {
	s, err := c.open(ctx, m)
	if err == nil {
		dir, err = s.path(""), s.fetchSettings(ctx)
	}
	return dir, about(m, err)
}

// Weights returns the folder of [Client.Settings], with the safetensors too. progress may be nil. It is called only if
// there is something to download, one call at a time, up to ten times a second.
func (c *Client) Weights(ctx context.Context, m Model, progress func(Progress)) (dir string, err error) {
	if progress == nil {
		progress, _ = ctx.Value(progressKey{}).(func(Progress))
	}
	s, names, err := c.openWeights(ctx, m)
	if err == nil {
		err = s.fetchSettings(ctx)
	}
	if err == nil {
		dir, err = s.path(""), s.fetch(ctx, names, progress)
	}
	return dir, about(m, err)
}

// CheckWeights refuses a model whose weights [Client.Weights] would refuse, and downloads none.
func (c *Client) CheckWeights(ctx context.Context, m Model) error {
	_, _, err := c.openWeights(ctx, m)
	return about(m, err)
}

func about(m Model, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", m, err)
}

// A snapshot is a pinned model with its files.
type snapshot struct {
	Model
	client *Client
	folder folder
	files  tree
	// unlisted is why the hub gave no list, if the files are only those that the cache has.
	unlisted error
}

func (c *Client) open(ctx context.Context, m Model) (*snapshot, error) {
	m, err := c.pin(ctx, m)
	if err != nil {
		return nil, err
	}
	s := &snapshot{Model: m, client: c, folder: c.folderOf(m)}
	if s.files = s.folder.tree(m.revision); s.files != nil {
		return s, nil
	}
	cached := s.folder.downloaded(m.revision) // Transformers saves no tree
	if s.files, err = c.list(ctx, m, len(cached) > 0); err == nil {
		s.folder.setTree(m.revision, s.files)
	} else if s.files, s.unlisted = cached, err; len(cached) == 0 || ctx.Err() != nil {
		return nil, err
	}
	return s, nil
}

// openWeights also returns the names of the safetensors.
func (c *Client) openWeights(ctx context.Context, m Model) (*snapshot, []string, error) {
	s, err := c.open(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	all := slices.Sorted(maps.Keys(s.files))
	names, err := weightfiles.Choose(all, func() ([]byte, error) {
		if s.files[weightfiles.Index].Size > weightfiles.MaxIndexBytes {
			return nil, fault.Inputf("%s is over the limit of %d bytes", weightfiles.Index, weightfiles.MaxIndexBytes)
		} else if err := s.fetch(ctx, []string{weightfiles.Index}, nil); err != nil {
			return nil, err
		}
		return os.ReadFile(s.path(weightfiles.Index))
	})
	switch {
	case names != nil:
	case s.unlisted != nil:
		err = s.unlisted
	case err == nil:
		if err = weightfiles.RefusePickles(all...); err == nil {
			err = fault.Inputf("it has no model.safetensors, shards of one, or adapter_model.safetensors")
		}
	}
	return s, names, err
}

func (s *snapshot) path(name string) string { return s.folder.path("snapshots", s.revision, name) }

func (s *snapshot) lists(name string) bool {
	_, listed := s.files[name]
	return listed
}

// has reports whether a file is in the cache. One that was cut short there is not.
func (s *snapshot) has(name string) bool { return sizeAt(s.path(name)) == s.files[name].Size }

func (s *snapshot) fetchSettings(ctx context.Context) error {
	wanted := slices.Clone(weightfiles.Settings)
	if !s.lists("tokenizer.json") {
		wanted = append(wanted, weightfiles.Vocabularies...)
	}
	var names []string
	for _, name := range wanted {
		if s.lists(name) {
			names = append(names, name)
		} else if s.unlisted == nil {
			s.folder.setAbsent(s.revision, name)
		}
	}
	if names == nil {
		_ = os.MkdirAll(s.path(""), 0o777)
	}
	return s.fetch(ctx, names, nil)
}
