package cuda

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// ErrGroupBroken is wrapped by the error of a collective that NCCL could not finish.
var ErrGroupBroken = errors.New("NCCL's group is broken")

var (
	nccl = &library{
		what: "NCCL", needed: "2.18 or later, for a CUDA that the driver runs",
		advice: "run `pip install --upgrade nvidia-nccl-cu12`, or add its folder to LD_LIBRARY_PATH",
		files:  []string{"libnccl.so.2"}, suits: ncclSuits,
	}

	ncclGetVersion        = nccl.function("ncclGetVersion")
	ncclGetErrorString    = nccl.function("ncclGetErrorString")
	ncclGetUniqueID       = nccl.function("ncclGetUniqueId")
	ncclCommInitRank      = nccl.function("ncclCommInitRankConfig")
	ncclCommGetAsyncError = nccl.function("ncclCommGetAsyncError")
	ncclCommCount         = nccl.function("ncclCommCount")
	ncclCommAbort         = nccl.function("ncclCommAbort")
	ncclAllReduce         = nccl.function("ncclAllReduce")
	ncclAllGather         = nccl.function("ncclAllGather")
	ncclReduceScatter     = nccl.function("ncclReduceScatter")
	ncclBroadcast         = nccl.function("ncclBroadcast")
)

// These are from nccl.h.
const (
	ncclSum, ncclFloat32, ncclFloat64 = 0, 7, 8
	ncclInProgress                    = 7
	ncclMagic                         = 0xcafebeef
	// leastNCCL is the first version that has all of ncclConfig.
	leastNCCL = 21801
)

type ncclConfig struct {
	size                                       uint64
	magic, version                             uint32
	blocking, cgaClusterSize, minCTAs, maxCTAs int32
	netName                                    uintptr
	splitShare                                 int32
}

func init() {
	nccl.explain = func(f *function, code int32) error {
		if code == ncclInProgress {
			return nil
		}
		return fmt.Errorf("%w: %s: %s (NCCL_DEBUG=WARN says more)", ErrGroupBroken, f.name,
			goString(ncclGetErrorString.raw(uintptr(code))))
	}
}

var ncclBanner = regexp.MustCompile(`NCCL version \d+\.\d+\.\d+[^\x00+]*\+cuda\d+`)

// ncclSuits reads the banner in the file, since neither its name nor any function tells which CUDA it is for.
func ncclSuits(path string, driverCUDA int) error {
	banner, cuda, found := strings.Cut(string(findText(path, ncclBanner)), "+cuda")
	if !found {
		return nil
	}
	var major, minor, patch int
	_, _ = fmt.Sscanf(banner, "NCCL version %d.%d.%d", &major, &minor, &patch)
	if major*10000+minor*100+patch < leastNCCL {
		return fmt.Errorf("it is version %d.%d.%d", major, minor, patch)
	}
	cudaMajor, _ := strconv.Atoi(cuda)
	return checkCUDA(cudaMajor, driverCUDA)
}

// NCCL returns its version, such as 22203 for 2.22.3.
func NCCL() (int, error) {
	var version int32
	err := nccl.load()
	if err == nil {
		err = ncclGetVersion.call(uintptr(unsafe.Pointer(&version)))
	}
	if err == nil && version < leastNCCL {
		err = fmt.Errorf("NCCL is too old: %q has the version code %d, and Gyre needs %s; %s", nccl.file, version,
			nccl.needed, nccl.advice)
	}
	if err != nil {
		return 0, err
	}
	return int(version), nil
}

// configureNCCL sets the variables without which a call would wait for the other ranks even in non-blocking mode, or a sum
// would not repeat. NCCL reads them when it forms its first communicator.
func configureNCCL() error {
	version, err := NCCL()
	const inSwitch = "NCCL_NVLS_ENABLE" // an NVSwitch adds in no fixed order
	err = cmp.Or(err, os.Setenv(inSwitch, cmp.Or(os.Getenv(inSwitch), "0")))
	// From 2.22 on, ranks connect in their first collective. But only from 2.23 on does a collective not block. Earlier
	// versions connect as they join, which never blocks.
	if version/100 == 222 {
		err = cmp.Or(err, os.Setenv("NCCL_RUNTIME_CONNECT", "0"))
	}
	return cmp.Or(err, os.Setenv("NCCL_COMM_BLOCKING", "0")) // which overrides a communicator's own setting
}

// A GroupID is made by one rank, for all to join by.
type GroupID [128]byte

// NewGroupID needs NCCL to have loaded.
func (d *Device) NewGroupID() (id GroupID, err error) {
	err = d.Do(func() error { return ncclGetUniqueID.call(uintptr(unsafe.Pointer(&id))) })
	return id, err
}

// A Group is an NCCL communicator. Each of its ranks has a card of its own. It never waits within
// NCCL, so that it can give up when its context ends or a wait has lasted for its Timeout. It is for one goroutine at a
// time.
type Group struct {
	Timeout time.Duration

	ctx    context.Context
	device *Device
	handle uintptr
	err    error
}

// Join returns when all ranks have called it.
func (d *Device) Join(ctx context.Context, id GroupID, rank, size int, timeout time.Duration) (*Group, error) {
	const unset = math.MinInt32
	g := &Group{Timeout: timeout, ctx: ctx, device: d}
	config := ncclConfig{uint64(unsafe.Sizeof(ncclConfig{})), ncclMagic, leastNCCL, 0, unset, unset, unset, 0, unset}
	if err := configureNCCL(); err != nil {
		return nil, err
	}
	// NCCL may write the handle from a thread of its own, so that is not Go's memory.
	var handle Pinned[uintptr]
	return g, d.Do(func() (err error) {
		if handle, err = Pin[uintptr](1); err != nil {
			return err
		}
		defer func() {
			if d.Err() == nil { // freeing waits for the GPU
				handle.Free()
			}
		}()
		handle[0] = 0
		err = initRank(&handle[0], size, &id, rank, &config)
		g.handle = handle[0]
		return Groups{g}.finish(g, err)
	})
}

// initRank passes the id by value. On arm64 that is a pointer to a copy. On amd64 it is a copy on the stack, which
// is where arguments go once six have filled the registers.
func initRank(handle *uintptr, size int, id *GroupID, rank int, config *ncclConfig) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	pins.Pin(id)
	pins.Pin(config)
	args := []uintptr{
		uintptr(unsafe.Pointer(handle)), uintptr(size), uintptr(unsafe.Pointer(id)), uintptr(rank),
		uintptr(unsafe.Pointer(config)),
	}
	if runtime.GOARCH == "amd64" {
		args = []uintptr{args[0], args[1], args[3], args[4], 0, 0}
		for i := 0; i < len(id); i += 8 {
			args = append(args, uintptr(binary.LittleEndian.Uint64(id[i:])))
		}
	}
	return ncclCommInitRank.call(args...)
}

// Groups are those of one process that wait together. A failure of one ends them all.
type Groups []*Group

// state reports whether NCCL has no call under way.
func (g *Group) state(waited time.Duration) (idle bool, err error) {
	if g.err != nil {
		return false, g.err
	}
	state := new(int32)
	switch err = cmp.Or(ncclCommGetAsyncError.call(g.handle, uintptr(unsafe.Pointer(state))), g.ctx.Err()); {
	case err != nil:
	case *state != 0 && *state != ncclInProgress:
		err = nccl.explain(ncclCommGetAsyncError, *state)
	case waited > g.Timeout:
		err = fmt.Errorf("%w: it has waited %v for the other ranks", ErrGroupBroken, g.Timeout)
	}
	return *state == 0, err
}

// settle waits until NCCL has no call under way and q, unless it is nil, has no work. Any error ends the groups.
func (all Groups) settle(err error, q *Stream) error {
	const spinning, nap = 2 * time.Millisecond, 50 * time.Microsecond
	for began, waited := time.Now(), time.Duration(0); err == nil; waited = time.Since(began) {
		done := q == nil || q.Done() // first, since work that has failed is done too
		for _, g := range all {
			idle, failure := g.state(waited)
			done, err = done && idle, cmp.Or(err, failure)
		}
		if done && err == nil {
			return nil
		} else if waited > spinning {
			time.Sleep(nap)
		}
	}
	all.Abort()
	err = all[0].device.blame(err)
	for _, g := range all {
		g.err = err
	}
	return err
}

// finish waits for a call on g that did not block. Before 2.26, NCCL keeps the state of such a call in the thread until
// the next one on that communicator, and a call on another communicator would crash on it. So it makes one at once.
func (all Groups) finish(g *Group, err error) error {
	if err = all.settle(err, nil); err == nil {
		if err = ncclCommCount.call(g.handle, uintptr(unsafe.Pointer(new(int32)))); err != nil {
			return all.settle(err, nil)
		}
	}
	return err
}

// collective launches one, given the arguments that come before the communicator and the stream.
func (all Groups) collective(g *Group, q *Stream, f *function, args ...uintptr) error {
	if err := cmp.Or(g.err, q.err); err != nil {
		return err
	}
	return all.finish(g, f.call(append(args, g.handle, q.handle)...))
}

// Sum has a stream set out to the sums of in over the ranks of g, which is one of all. The two may be one span.
func Sum[T float32 | float64](all Groups, g *Group, q *Stream, out, in Span[T]) error {
	kind := uintptr(ncclFloat32)
	if sizeOf[T](1) == 8 {
		kind = ncclFloat64
	}
	if in.Len == 0 {
		return cmp.Or(g.err, q.err)
	}
	return all.collective(
		g,
		q,
		ncclAllReduce,
		uintptr(in.address),
		uintptr(out.address),
		uintptr(in.Len),
		kind,
		ncclSum,
	)
}

// AllGather is like [Sum], but gives every rank's values in order of rank. in may be this rank's part of out.
func (all Groups) AllGather(g *Group, q *Stream, out, in Floats) error {
	return all.collective(g, q, ncclAllGather, uintptr(in.address), uintptr(out.address), uintptr(in.Len), ncclFloat32)
}

// ReduceScatter is like [Sum], but gives each rank its own part of the sums. out may be that part of in.
func (all Groups) ReduceScatter(g *Group, q *Stream, out, in Floats) error {
	return all.collective(g, q, ncclReduceScatter, uintptr(in.address), uintptr(out.address), uintptr(out.Len),
		ncclFloat32, ncclSum)
}

// Broadcast is like [Sum], but gives every rank the values of one.
func (all Groups) Broadcast(g *Group, q *Stream, values Floats, root int) error {
	return all.collective(g, q, ncclBroadcast, uintptr(values.address), uintptr(values.address), uintptr(values.Len),
		ncclFloat32, uintptr(root))
}

// Wait is [Stream.Wait] for a stream that may be waiting for other ranks. There need be no group.
func (all Groups) Wait(q *Stream) (err error) {
	if len(all) > 0 {
		err = all.settle(q.err, q)
	}
	return cmp.Or(q.Wait(), err)
}

// Abort ends the groups side by side, since the abort of one waits for the kernels of the others.
func (all Groups) Abort() {
	var aborts sync.WaitGroup
	for _, g := range all {
		aborts.Go(g.abort)
	}
	aborts.Wait()
}

// longestAbort is how long NCCL may take to abort. It can hang, as when it waits for a rank that has died.
const longestAbort = 30 * time.Second

// abort ends the group, and any collective that is under way. If NCCL takes longer than longestAbort or the Timeout,
// the device is given up: see [Device.Err].
func (g *Group) abort() {
	handle := g.handle
	if g.handle, g.err = 0, cmp.Or(g.err, ErrGroupBroken); handle == 0 {
		return
	}
	done, limit := make(chan error, 1), min(g.Timeout, longestAbort)
	go func() { done <- g.device.Do(func() error { return ncclCommAbort.call(handle) }) }()
	select {
	case <-done:
	case <-time.After(limit):
		g.err = fmt.Errorf("%w: NCCL has not aborted its communicator in %v", ErrSpoiled, limit)
		g.device.givenUp.Store(new(g.err))
	}
}
