package hf

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/sys/mapfile"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/model"
)

// OpenWeights lists the tensors of what [Weights] finds, and downloads them if it must.
func OpenWeights(ctx context.Context, weights string) (*checkpoint.Stored, error) {
	local, err := Weights(ctx, weights)
	if err != nil {
		return nil, err
	}
	return checkpoint.InspectWeights(ctx, local)
}

// Digest tells published weights apart by their names, their types and the first bytes of each tensor. That is quick
// for any size, and does not depend on how they are sharded.
func Digest(ctx context.Context, files *checkpoint.Stored) (string, error) {
	const sampled, atOnce = 256, 16
	opened := map[string]*storage.File{}
	defer func() {
		for _, f := range opened {
			_ = f.Close()
		}
	}()
	var reads errgroup.Group
	reads.SetLimit(atOnce)
	sums := make([][sha256.Size]byte, len(files.Locations()))
	for i, l := range files.Locations() {
		if opened[l.Path] == nil {
			f, err := storage.Open(ctx, storage.Object{Path: l.Path})
			if err != nil {
				return "", cmp.Or(reads.Wait(), err)
			}
			opened[l.Path] = f
		}
		f := opened[l.Path]
		reads.Go(func() error {
			start := make([]byte, min(l.Bytes, sampled))
			n, err := f.ReadAt(start, l.Offset)
			if sums[i] = sha256.Sum256(fmt.Append(start, l.Name, l.Shape, l.Type)); n == len(start) {
				return nil
			}
			return err
		})
	}
	err := reads.Wait()
	var digest [16]byte
	for _, sum := range sums {
		for i := range digest {
			digest[i] ^= sum[i]
		}
	}
	return fmt.Sprintf("%x", digest), err
}

// storedTypes has the types of safetensors that a model reads in place.
var storedTypes = map[string]string{"F32": "float32", "BF16": "bf16", "F16": "fp16"}

// lookedUp matches the names of embeddings and of a language model's last layer, which suffer most from 4 bits.
var lookedUp = regexp.MustCompile(`embed|lm_head|\bw[tp]e\b`)

// BaseType returns the type that a frozen tensor is kept in, given that of its file and a job's quantize. Only matrices
// are converted.
func BaseType(name string, shape []int, stored, quantize string) string {
	switch {
	case quantize == "" || len(shape) != 2:
		return stored
	case quantize == "bf16" || dims.Product(shape)%kernel.QuantBlock != 0:
		return "bf16"
	case quantize == "8" || lookedUp.MatchString(name):
		return "q8"
	}
	return "q4"
}

// Map returns some of the tensors of published weights, by the parameters that storedAs names them for, in memory that
// all processes of the machine share. That is the files themselves where it can be. The other tensors are first
// converted into a file of the cache, once for the machine.
func Map(
	ctx context.Context, files *checkpoint.Stored, storedAs map[string]string, quantize string,
) (map[string]model.BaseTensor, error) {
	if files.Locations() == nil {
		return nil, fault.Inputf("a checkpoint of Gyre's cannot be the base of an adapter; " +
			"export it first (gyre export --format hf)")
	}
	parameters, base := map[string]string{}, map[string]model.BaseTensor{}
	for name, stored := range storedAs {
		parameters[stored] = name
	}
	c := conversion{files: files}
	for _, l := range files.Locations() {
		name, wanted := parameters[l.Name]
		if !wanted {
			continue
		}
		t := model.BaseTensor{Shape: l.Shape, Type: BaseType(name, l.Shape, storedTypes[l.Type], quantize)}
		if t.Type == "" || t.Type != storedTypes[l.Type] || storage.IsURL(l.Path) {
			c.add(name, l, t.Type)
			continue
		}
		file, err := mapfile.Open(l.Path)
		if err != nil {
			return nil, err
		} else if int64(len(file)) < l.Offset+l.Bytes {
			return nil, fault.Inputf("%s has changed while it was read", l.Path)
		}
		t.Bytes = file[l.Offset:][:l.Bytes]
		base[name] = t
	}
	return base, c.mapInto(ctx, base)
}
