package cuda_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/testing/testenv"
)

// join forms a group in which every other rank has joined, and then died.
func join(t *testing.T, size int) (*cuda.Device, *cuda.Group) {
	device, err := cuda.Open()
	must(t, err)
	_, err = cuda.NCCL()
	must(t, err)
	id, err := device.NewGroupID()
	must(t, err)
	name, _, _ := strings.Cut(string(id[:]), "\x00")
	for rank := 1; rank < size; rank++ { // as the double of a rank does
		path := filepath.Join(os.Getenv(testenv.MachineVar), "..", fmt.Sprint(name, ".0.", rank))
		must(t, os.WriteFile(path, []byte(testenv.UUID(100+rank)), 0o666))
	}
	group, err := device.Join(t.Context(), id, 0, size, time.Minute)
	must(t, err)
	return device, group
}

// The double ends the process if a call of the real one would block.
func TestGPUGroupNeverBlocks(t *testing.T) {
	if !testenv.OnGPU(t, "NCCL_COMM_BLOCKING=1", "NCCL_RUNTIME_CONNECT=1") {
		return
	}
	device, group := join(t, 1)
	if (cuda.Groups{group}).Abort(); device.Err() != nil {
		t.Error(device.Err())
	}
}

// The double ends the process if anything waits for the sum that the abort has left running.
func TestGPUIsGivenUpIfAnAbortHangs(t *testing.T) {
	if !testenv.OnGPU(t, "GYRE_DOUBLE_ABORT_HANGS=1") {
		return
	}
	device, group := join(t, 2)
	var errs []error
	err := device.Do(func() error {
		q := device.NewStream()
		all := cuda.Groups{group}
		values, err := cuda.Allocate[float32](4, "a test")
		must(t, errors.Join(err, cuda.Sum(all, group, q, values, values)))
		group.Timeout = time.Millisecond
		errs = append(errs, all.Wait(q), q.Wait(), cuda.Sum(all, group, q, values, values))
		return nil
	})
	for i, err := range append(errs, err, device.Do(func() error { panic("the device is still used") })) {
		if !errors.Is(err, cuda.ErrSpoiled) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
