package modelzip

import (
	"archive/zip"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAZipOpensWithoutTheOptimizersState(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.zip")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(Pack(t.Context(), file, "../../testdata/stored/1/end", AnyBase), file.Close()); err != nil {
		t.Fatal(err)
	}
	z, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = z.Close() }()
	if len(z.File) != 2 {
		t.Errorf("the zip has %d files, not just the manifest and the weights", len(z.File))
	}
	p, err := Open(t.Context(), path, t.TempDir(), "the model")
	if err != nil {
		t.Fatal(err)
	}
	p.Close()
}
