package bench

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/gpus"
)

//go:embed peers/*.py peers/install peers/python peers/hosts peers/link
var scripts embed.FS

// script writes one of the scripts into a folder, and returns its path there.
func script(dir, name string) string {
	text, _ := fs.ReadFile(scripts, "peers/"+name)
	path := filepath.Join(dir, name)
	_ = os.WriteFile(path, text, 0o600) // running it will say what is wrong
	return path
}

// baselines are the Python environments that `gyre bench install` creates. Their scripts are in the folder peers.
type baselines struct {
	scratch string
	// prefixes has the folder of each installed environment. The OpenBLAS one has every baseline but Ray Serve,
	// CatBoost and Transformers.
	prefixes map[string]string
	// own is the path of the user's own Python, which then stands for every environment.
	own string
}

const (
	openBLAS, mkl, onCUDA                    = "OpenBLAS", "MKL", "CUDA"
	forServing, forCatBoost, forTransformers = "Ray Serve", "CatBoost", "Transformers"
)

func baselinesFolder() string {
	return cmp.Or(os.Getenv("GYRE_PEERS"), filepath.Join(os.TempDir(), "gyre-peers"))
}

func findBaselines(ctx context.Context, scratch string) (*baselines, error) {
	p := &baselines{scratch: scratch, prefixes: map[string]string{}}
	for blas, suffix := range map[string]string{
		openBLAS: "", mkl: "-mkl", onCUDA: "-cuda", forServing: "-serve", forCatBoost: "-catboost",
		forTransformers: "-transformers",
	} {
		prefix := baselinesFolder() + suffix
		if _, err := os.Stat(filepath.Join(prefix, "installed")); err == nil {
			p.prefixes[blas] = prefix
		}
	}
	if p.prefixes[openBLAS] == "" {
		return nil, errors.New("`gyre bench install` installs them")
	}
	if out, err := p.command(ctx, openBLAS, "-c", "").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("they run only on Linux, cut off from the network by unshare and ip (%w: %s)", err,
			strings.TrimSpace(string(out)))
	}
	return p, nil
}

// ownBaselines checks that a Python has PyTorch and can use a GPU. It also returns PyTorch's version.
func ownBaselines(ctx context.Context, scratch, python string) (_ *baselines, version string, err error) {
	p := &baselines{scratch: scratch}
	if p.own, err = exec.LookPath(python); err != nil {
		return nil, "", fault.Inputf("--python %s cannot race: %w", python, err)
	}
	const probe = "import sys, torch\nprint(torch.__version__)\n" +
		"if not torch.cuda.is_available(): sys.exit(f'PyTorch {torch.__version__} finds no GPU')"
	var stderr strings.Builder
	command := p.command(ctx, onCUDA, "-c", probe)
	command.Stderr = &stderr
	out, err := command.Output()
	if why := strings.TrimSpace(stderr.String()); err != nil {
		return nil, "", fault.Inputf(
			"--python %s cannot race: %s; name one with PyTorch's CUDA build, or give --no-peers",
			python,
			cmp.Or(why[strings.LastIndexByte(why, '\n')+1:], err.Error()),
		)
	}
	return p, strings.TrimSpace(string(out)), nil
}

// python returns the command that runs a baseline's script, tuned for one thread.
func (p *baselines) python(ctx context.Context, blas, name string, args ...string) *exec.Cmd {
	script(p.scratch, "ddp.py") // which others import
	script(p.scratch, "networks.py")
	return p.command(ctx, blas, append([]string{script(p.scratch, name)}, args...)...)
}

func (p *baselines) command(ctx context.Context, blas string, args ...string) *exec.Cmd {
	if p.own != "" {
		args = append([]string{"--own", p.own}, args...)
	}
	command := exec.CommandContext(ctx, "bash", append([]string{script(p.scratch, "python")}, args...)...)
	// Variables such as OPENBLAS_CORETYPE could hold the baseline to slower kernels.
	command.Env = slices.DeleteFunc(environ(p.scratch), func(v string) bool {
		return strings.HasPrefix(v, "OPENBLAS_")
	})
	// Left to itself, glibc hands each large tensor back to the kernel and faults it in again.
	command.Env = append(command.Env, "OMP_NUM_THREADS=1", "MALLOC_MMAP_THRESHOLD_=33554432",
		"MALLOC_TRIM_THRESHOLD_=4294967296",
		"GYRE_PEERS="+p.prefixes[blas], "TORCHINDUCTOR_CACHE_DIR="+filepath.Join(p.scratch, "compiled"))
	if p.own != "" {
		command.Env = append(command.Env, userBase())
	}
	return command
}

// Install installs the baselines with micromamba: PyTorch on OpenBLAS with all the others, on MKL and, if there is a
// GPU, on CUDA. Ray Serve, CatBoost and Transformers get environments of their own.
func Install(ctx context.Context, out io.Writer) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return fmt.Errorf("the baselines are installed with micromamba: %w", err)
	}
	scratch, err := os.MkdirTemp("", "gyre-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	builds := []string{"openblas", "mkl", "serve", "catboost", "transformers"}
	if found, _ := gpus.Find(); found != nil {
		builds = append(builds, "cuda")
	}
	for _, what := range builds {
		command := exec.CommandContext(ctx, "bash", script(scratch, "install"), what)
		if command.Stdout, command.Stderr = out, out; command.Run() != nil {
			return fmt.Errorf("installing the baselines for %s failed", what)
		}
	}
	_, err = fmt.Fprintln(out, "the baselines are in", baselinesFolder())
	return err
}
