//go:build heavy

package bench

import (
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

func TestSlowBenchmarks(t *testing.T) { try(t, slow...) }

func TestBenchmarksOfPublishedModels(t *testing.T) {
	testenv.Transformers(t)
	try(t, onPublishedModels...)
}

func TestGPUBenchmark(t *testing.T) {
	if testenv.OnGPU(t) {
		try(t, "gpu")
	}
}
