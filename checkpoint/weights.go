package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/storage"
)

const maxWeightsBytes = 16 << 30

// ReadWeights returns, in float32, the weights of a safetensors file of up to 16 GiB, of a checkpoint or a
// run's latest one, or of a folder that Hugging Face's libraries saved.
func ReadWeights(ctx context.Context, path string) (weights []Tensor, err error) {
	files, err := weightFiles(ctx, path)
	if err != nil {
		return nil, storage.Blame(fmt.Errorf("%s: %w", path, err))
	} else if files == nil {
		c, err := Load(ctx, path)
		if errors.Is(err, ErrNone) {
			return nil, fault.Inputf("%s has neither %s nor a checkpoint", path, weightsFile)
		} else if err != nil {
			return nil, err
		}
		return c.Weights, nil
	}
	for _, file := range files {
		more, err := readWeights(ctx, file)
		if err != nil {
			return nil, storage.Blame(fmt.Errorf("%s: %w", file.Path, err))
		}
		weights = append(weights, more...)
	}
	return weights, nil
}

// weightFiles returns nil for a folder that only Gyre may have written.
func weightFiles(ctx context.Context, path string) (files []storage.Object, err error) {
	if err := storage.Check(path); err != nil {
		return nil, err
	}
	found, err := storage.Stat(ctx, path)
	if err != nil || !found.Folder {
		return []storage.Object{found.Object}, err
	} else if _, err := storage.Stat(ctx, storage.Join(path, manifestFile)); err == nil {
		return nil, nil
	}
	return storage.Walk(ctx, path, func(name string, folder bool) bool {
		return folder || name != weightsFile && (!strings.HasPrefix(name, "model-") || !strings.HasSuffix(name, ".safetensors"))
	})
}

func readWeights(ctx context.Context, o storage.Object) ([]Tensor, error) {
	if o.Size > maxWeightsBytes {
		return nil, fault.Inputf("it has %d bytes; the limit is %d", o.Size, maxWeightsBytes)
	}
	file, err := storage.Open(ctx, o)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, stream := make([]byte, file.Size()), file.Reader()
	defer func() { _ = stream.Close() }()
	if _, err := io.ReadFull(stream, content); err != nil {
		return nil, err
	}
	tensors, err := decodeTensors(content)
	if err != nil {
		return nil, fault.Inputf("this is not safetensors (%w); PyTorch writes that with safetensors.torch.save_file", err)
	}
	return tensors, nil
}
