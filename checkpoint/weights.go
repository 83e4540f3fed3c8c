package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf/weightfiles"
	"github.com/gyre/gyre/internal/sys/storage"
)

// A Location is where a safetensors file has a tensor's values. They are row-major and little-endian, and need not be
// aligned.
type Location struct {
	Name  string
	Shape []int
	// Type is the format's name for the elements, such as "F32" or "BF16".
	Type string
	// Path is a local path or a bucket's URL, and Offset counts from the start of that file.
	Path          string
	Offset, Bytes int64
}

// Locations returns one for each of the Weights, in their order, for a reader that maps them in place. It returns nil
// for a checkpoint of Gyre's, whose files may hold pieces and have checksums.
func (s *Stored) Locations() []Location { return s.locations }

// InspectWeights is like [Inspect], for weights from any source: a safetensors file, a checkpoint, the [Preferred]
// checkpoint of a run, or a folder that Hugging Face's libraries saved. Of such a folder it reads model.safetensors, or
// else the shards that model.safetensors.index.json names, or else adapter_model.safetensors. [Stored.Fill] reads any
// float type as float32.
func InspectWeights(ctx context.Context, path string) (*Stored, error) {
	files, others, err := weightFiles(ctx, path)
	if err != nil {
		return nil, storage.Blame(fmt.Errorf("%s: %w", path, err))
	} else if files == nil {
		s, err := inspect(ctx, path, Preferred, parts{})
		if !errors.Is(err, ErrNone) {
			return s, err
		} else if err := weightfiles.RefusePickles(others...); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return nil, fault.Inputf("%s has neither %s nor a checkpoint", path, weightsFile)
	}
	s := &Stored{open: func(path string) (io.ReadCloser, error) {
		return openFile(ctx, path)
	}, wrapError: storage.Blame}
	holder := map[string]string{}
	for _, o := range files {
		if err := s.addFile(o, holder); errors.As(err, new(headerError)) {
			advice := errors.New("PyTorch writes that with safetensors.torch.save_file")
			return nil, fault.Inputf("%w; this is not safetensors, or it is truncated; %w", err,
				cmp.Or(weightfiles.RefusePickles(storage.Base(o.Path)), advice))
		} else if err != nil {
			return nil, storage.Blame(err)
		}
	}
	return s, nil
}

// addFile lists the tensors of another program's file. holder has the file of each tensor so far.
func (s *Stored) addFile(o storage.Object, holder map[string]string) error {
	f := fileInfo{File: o.Path, Bytes: o.Size}
	s.weights = append(s.weights, f)
	return s.scan(f, func(tensors []storedTensor, _ io.Reader) (bool, error) {
		start := f.Bytes // the values fill the end of the file
		for _, t := range tensors {
			start -= t.bytes()
		}
		for _, t := range tensors {
			if other := holder[t.Name]; other != "" {
				return false, fmt.Errorf("tensor %q is also in %s", t.Name, other)
			}
			holder[t.Name], s.Weights = f.File, append(s.Weights, Tensor{Name: t.Name, Shape: t.Shape})
			s.locations = append(s.locations,
				Location{t.Name, t.Shape, t.typeName, f.File, start + int64(t.offset), t.bytes()})
		}
		return false, nil
	})
}

// weightFiles returns the safetensors files at path. For a checkpoint or a folder that has none it returns nil, and the
// names of any files that look like weights.
func weightFiles(ctx context.Context, path string) (files []storage.Object, others []string, err error) {
	if err := storage.Check(path); err != nil {
		return nil, nil, err
	}
	found, err := storage.Stat(ctx, path)
	if err != nil || !found.Folder {
		return []storage.Object{found.Object}, nil, err
	} else if _, err := storage.Stat(ctx, storage.Join(path, manifestFile)); err == nil {
		return nil, nil, nil
	}
	all, err := storage.Walk(ctx, path, func(name string, folder bool) bool {
		return folder || !weightfiles.Matters(name)
	})
	if err != nil {
		return nil, nil, err
	}
	byName := map[string]storage.Object{}
	for _, o := range all {
		byName[storage.Base(o.Path)] = o
	}
	names := slices.Sorted(maps.Keys(byName))
	chosen, err := weightfiles.Choose(names, func() ([]byte, error) {
		index, err := openFile(ctx, byName[weightfiles.Index].Path)
		if err != nil {
			return nil, inFile(weightfiles.Index, err)
		}
		defer func() { _ = index.Close() }()
		return io.ReadAll(io.LimitReader(index, weightfiles.MaxIndexBytes+1))
	})
	for _, name := range chosen {
		files = append(files, byName[name])
	}
	return files, names, err
}
