// Package modelzip packs a model into one file, which a cluster can store and send to its nodes.
package modelzip

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/archive"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/predict"
)

// singleFile is the name, inside a zip, of a model that is one file, such as XGBoost's.
const singleFile = "model.json"

// A BaseRule returns an error if an adapter may not use a base: a path or a URL that the adapter's own files name.
type BaseRule func(base string) error

// AnyBase allows all.
func AnyBase(string) error { return nil }

// Pack writes a zip of whatever [predict.Open] reads at a path. That leaves out the optimizer's state, and an adapter's
// base.
func Pack(ctx context.Context, w io.Writer, path string, allow BaseRule) error {
	parts, err := partsOf(ctx, path, allow)
	if err != nil {
		return err
	}
	z := zip.NewWriter(w)
	for _, part := range parts {
		to, err := z.CreateHeader(&zip.FileHeader{Name: part.Name, Method: zip.Store})
		if err == nil {
			err = copyPart(ctx, to, part)
		}
		if err != nil {
			return err
		}
	}
	return z.Close()
}

func partsOf(ctx context.Context, path string, allow BaseRule) (parts []hf.Part, _ error) {
	if hf.IsModel(ctx, path) {
		return hf.Parts(ctx, path, allow)
	}
	found, err := storage.Stat(ctx, path)
	if err == nil && !found.Folder && storage.Base(path) != "manifest.json" {
		return []hf.Part{{Name: singleFile, Object: found.Object}}, nil
	} else if path, err = checkpoint.Preferred(ctx, path); err != nil {
		return nil, err
	}
	files, err := storage.Walk(ctx, path, func(name string, folder bool) bool {
		return folder || name[0] == '.' || checkpoint.IsOptimizerFile(name)
	})
	for _, o := range files {
		parts = append(parts, hf.Part{Name: storage.Base(o.Path), Object: o})
	}
	return parts, storage.Blame(err)
}

func copyPart(ctx context.Context, to io.Writer, part hf.Part) error {
	if part.Text != nil {
		_, err := to.Write(part.Text)
		return err
	}
	file, err := storage.Open(ctx, part.Object)
	if err != nil {
		return storage.Blame(err)
	}
	_, err = io.Copy(to, io.NewSectionReader(file, 0, file.Size()))
	return errors.Join(err, file.Close())
}

// Open loads a model from its zip, which it unpacks under scratch. Errors refer to the model as name.
func Open(ctx context.Context, zipPath, scratch, name string) (p *predict.Predictor, err error) {
	err = unpacked(ctx, zipPath, scratch, name, func(path string) (err error) {
		p, err = predict.Open(ctx, path)
		return err
	})
	return p, err
}

// Try is [Open] for a process that only checks a model, with use, and may outlive many.
func Try(ctx context.Context, zipPath, scratch, name string, allow BaseRule, use func(*predict.Predictor) error) error {
	return unpacked(ctx, zipPath, scratch, name, func(path string) error {
		defer func() { // published weights stay mapped, which would keep their room on the disk
			entries, _ := os.ReadDir(path)
			for _, entry := range entries {
				if entry.Type().IsRegular() {
					_ = os.Truncate(filepath.Join(path, entry.Name()), 0)
				}
			}
		}()
		if err := checkBase(ctx, path, allow); err != nil {
			return err
		}
		p, err := predict.Open(ctx, path)
		if err != nil {
			return err
		}
		defer p.Close()
		return use(p)
	})
}

// checkBase leaves a damaged model for [predict.Open] to explain.
func checkBase(ctx context.Context, path string, allow BaseRule) error {
	if hf.IsModel(ctx, path) {
		_, err := hf.Parts(ctx, path, allow)
		return err
	}
	base := ""
	_ = checkpoint.UsePreferred(ctx, path, func(s *checkpoint.Stored) error {
		d, err := trainer.Describe(&s.Checkpoint)
		if err == nil {
			base = d.Job.Base
		}
		return err
	})
	if base == "" {
		return nil
	}
	return allow(base)
}

// unpacked calls use with the model's path, and then removes that.
func unpacked(ctx context.Context, zipPath, scratch, name string, use func(path string) error) error {
	dir, err := os.MkdirTemp(scratch, ".model")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "model")
	if err := archive.Unpack(ctx, zipPath, path, archive.Checkpoint); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if _, err := os.Stat(filepath.Join(path, "manifest.json")); err != nil && !hf.IsModel(ctx, path) {
		path = filepath.Join(path, singleFile)
	}
	switch err = use(path); {
	case errors.Is(err, trainer.ErrUnregistered): // it has no path in it
		return fmt.Errorf("%s: %w", name, errors.Unwrap(err))
	case err == nil || !strings.Contains(err.Error(), path):
		return err
	}
	renamed := errors.New(strings.ReplaceAll(err.Error(), path, name))
	if errors.Is(err, fault.ErrInput) {
		return fault.Input(renamed)
	}
	return renamed
}
