package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gyre/gyre/internal/compute/dtype"
)

// A trial is work on made-up values. A fused kernel, or cuDNN, is trusted only if it gives there what the plain kernels
// do.
type trial struct {
	load      func() error
	precision Precision
	// launches names a launch that the work must have, or it would compare the plain kernels with themselves.
	launches string
	// tolerance is the most by which a result may differ, as a share of its Euclidean length.
	tolerance float64
	// work borrows its memory, and returns its results.
	work func(q *Stream) []Tensor
}

// ErrMismatch is wrapped by the verdict on a fused kernel, or on cuDNN, that is not to be used.
var ErrMismatch = errors.New("it has not passed its check")

// PlainVar lists, with commas between, how the names start of the fused kernels and libraries that are not to be used.
const PlainVar = "GYRE_PLAIN_KERNELS"

func isLeftOut(name string) bool {
	return slices.ContainsFunc(strings.Split(os.Getenv(PlainVar), ","), func(start string) bool {
		return start == "all" || start != "" && strings.HasPrefix(name, start)
	})
}

// verdicts has the outcome of each check that has ended.
type verdicts struct {
	mu     sync.Mutex
	byName map[string]error
}

// trusts reports whether the stream may use a fused kernel or a library. The first time, it runs the check on a stream of
// its own, so it must not be capturing.
func (q *Stream) trusts(name string, trialOf func() trial) bool {
	if q.only != "" || q.device == nil {
		return q.only == name || q.only == ""
	}
	err := q.device.verdict(name, trialOf)
	if !errors.Is(err, ErrMismatch) { // a passing fault, such as a lack of memory, must not change a run's bits
		q.err = cmp.Or(q.err, err)
	}
	return err == nil
}

func (d *Device) verdict(name string, trialOf func() trial) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err, known := d.byName[name]
	if known {
		return err
	} else if isLeftOut(name) {
		err = fmt.Errorf("%w: %s leaves it out", ErrMismatch, PlainVar)
	} else if err = d.check(name, trialOf()); errors.Is(err, ErrMismatch) {
		slog.Warn(fmt.Sprintf("on this GPU (%s) the plain kernels take the place of %s, since %v; "+
			"please report this with the output of `gyre doctor`", d.Name, name, err))
	} else if err != nil {
		return err
	}
	d.byName[name] = err
	return err
}

func (d *Device) check(name string, t trial) error {
	want, err := d.try(t, "")
	if err != nil {
		return err
	}
	var got [][]float32
	if err = t.load(); err == nil {
		got, err = d.try(t, name)
	}
	if errors.Is(err, ErrSpoiled) || errors.Is(err, errNoMemory) {
		return fmt.Errorf("checking %s, which %s=%s would leave out: %w", name, PlainVar, strings.Fields(name)[0], err)
	} else if err != nil {
		return fmt.Errorf("%w: %v", ErrMismatch, err) //nolint:errorlint // the cause is not the caller's to act on
	}
	for i := range want {
		var apart, whole float64
		for j, v := range want[i] {
			apart, whole = apart+math.Pow(float64(got[i][j]-v), 2), whole+math.Pow(float64(v), 2)
		}
		if !(apart <= t.tolerance*t.tolerance*whole) {
			return fmt.Errorf("%w: its result %d is off by %.2g of its size", ErrMismatch, i+1, math.Sqrt(apart/whole))
		}
	}
	return nil
}

// try returns the results of a trial in which only one thing, or none, may take the place of the plain kernels.
func (d *Device) try(t trial, only string) (results [][]float32, err error) {
	q := d.NewStream()
	defer q.Close()
	q.only, q.Precision = cmp.Or(only, "none"), t.precision
	var spans []Floats
	work := func() {
		defer q.Return(0)
		spans = nil
		for _, result := range t.work(q) {
			spans = append(spans, q.Converted(result, dtype.Float32).Words())
		}
	}
	needs, err := q.Measure(work)
	if err == nil && only != "" &&
		!slices.ContainsFunc(needs.Launches, func(l Launch) bool { return l.Name == t.launches }) {
		err = errUnsupported
	} else if err == nil {
		q.Workspace, err = Allocate[byte](needs.Workspace, "checking a kernel; free some of the GPU's memory")
	}
	if err != nil {
		return nil, err
	}
	all := TensorOf(As[float32](q.Workspace)) // a value that a kernel leaves out must show
	q.Fill(all.Len, all, math.Float32frombits(0x7fc07fc0))
	work()
	for _, s := range spans {
		host, err := Pin[float32](s.Len)
		if err == nil {
			Download(q, host, s)
		}
		if err = cmp.Or(q.Wait(), err); err == nil {
			results = append(results, append([]float32(nil), host...))
		}
		if host.Free(); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// A Verdict is the outcome of a check. Err wraps [ErrMismatch] if the plain kernels take the thing's place.
type Verdict struct {
	Name string
	Err  error
}

// CheckAll checks every family of fused kernels that the card can run, and cuDNN if it is there.
func (d *Device) CheckAll() (all []Verdict, _ error) {
	err := d.Do(func() error {
		for i := range fusedKernels {
			if k := &fusedKernels[i]; k.runsOn(d) && k.name == k.family {
				all = append(all, Verdict{k.name, d.verdict(k.name, k.trial)})
			}
		}
		if _, missing := CuDNN(); missing == nil {
			for _, p := range []Precision{"", BF16} {
				all = append(all, Verdict{dnnName(p), d.verdict(dnnName(p), p.convolutionTrial)})
			}
		}
		return nil
	})
	return all, err
}
