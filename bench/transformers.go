package bench

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gyre/gyre/internal/hf"
)

// compileLimit is how long a trial with torch.compile may take.
const compileLimit = 3 * time.Minute

// A published model is in the hub's cache.
type published struct {
	url, dir string // the URL is pinned
}

func download(ctx context.Context, url string) (m published, err error) {
	if m.url, err = hf.Pin(ctx, url); err == nil {
		m.dir, err = hf.Weights(ctx, m.url)
	}
	if err != nil {
		return m, cmp.Or[error](ctx.Err(), unavailableError("its model is needed: "+err.Error()))
	}
	return m, nil
}

// offline has a command find the model in the cache, though [environ] gives it another home folder.
func (m published) offline(command *exec.Cmd) *exec.Cmd {
	cache := filepath.Join(m.dir, "..", "..", "..") // the folder is CACHE/MODEL/snapshots/COMMIT
	command.Env = append(command.Env, "HF_HUB_CACHE="+cache, "HF_HUB_OFFLINE=1")
	return command
}

// A transformersRun is some work for published.py, and one way to do it.
type transformersRun struct {
	args []string
	// way is in the script's words, and is "" for its default.
	way                       string
	onOpenBLAS, compiled, gpu bool
	// frugal is set if memory is measured. Otherwise malloc keeps even the largest blocks, which is faster.
	frugal bool
}

func (t transformersRun) String() string {
	return "Transformers (" + t.words() + map[bool]string{true: ", " + openBLAS}[t.onOpenBLAS] + ")"
}

func (t transformersRun) words() string {
	return t.way + map[bool]string{true: ", compiled"}[t.compiled]
}

// transformers returns the command of a run, on all the cores.
func (b *bench) transformers(ctx context.Context, t transformersRun, more ...string) *exec.Cmd {
	environment, env := forTransformers, []string{
		fmt.Sprint("OMP_NUM_THREADS=", runtime.GOMAXPROCS(0)),
		"HF_HUB_OFFLINE=1",
	}
	if t.gpu {
		environment = onCUDA
	} else if t.onOpenBLAS { // that environment's PyTorch, with the packages that it lacks from the other
		const packages = "/lib/python3.11/site-packages"
		environment = openBLAS
		env = append(env,
			"PYTHONPATH="+b.baselines.prefixes[openBLAS]+packages+":"+b.baselines.prefixes[forTransformers]+packages)
	}
	if !t.frugal {
		env = append(env, "MALLOC_MMAP_MAX_=0")
	}
	command := b.baselines.python(ctx, environment, "published.py",
		slices.Concat(t.args, more, []string{"--way", t.words()})...)
	command.Env = append(command.Env, env...)
	command.WaitDelay = time.Second
	return command
}

// bestTransformers has the script find its fastest way. It then tries that on OpenBLAS, and compiled, if asked to.
func (b *bench) bestTransformers(
	ctx context.Context, name string, best transformersRun, tryOpenBLAS, tryCompiling bool,
) (transformersRun, error) {
	fastest, err := follow(b.transformers(ctx, best, "--trial"), func(event) {})
	if best.way = fastest.Way; err != nil || b.Shrink > 1 {
		return best, err
	}
	try := func(what string, t transformersRun) {
		limited, cancel := context.WithTimeout(ctx, compileLimit)
		defer cancel()
		switch done, err := follow(b.transformers(limited, t, "--trial"), func(event) {}); {
		case err != nil && limited.Err() != nil:
			b.note("For %s, Transformers ran without %s, which took over %v.", name, what, compileLimit)
		case err != nil:
			b.note("For %s, Transformers ran without %s, which failed.", name, what)
		case done.Rate > fastest.Rate:
			best, fastest = t, done
		}
	}
	if t := best; tryOpenBLAS {
		t.onOpenBLAS = true
		try(openBLAS, t)
	}
	if t := best; tryCompiling && !b.NoCompile {
		t.way, t.compiled = strings.Replace(t.way, "dynamic cache", "static cache", 1), true // only that compiles
		try("torch.compile", t)
	}
	return best, ctx.Err()
}
