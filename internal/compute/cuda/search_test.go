package cuda_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/testing/testenv"
)

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// buildLibraries returns files like NVIDIA's, by a short name. They get their functions from the doubles.
func buildLibraries(t *testing.T, doubles string) map[string]string {
	files, dir := map[string]string{}, t.TempDir()
	build := func(short, name, text string, needs ...string) {
		files[short] = filepath.Join(dir, short, name)
		must(t, os.Mkdir(filepath.Dir(files[short]), 0o777))
		compiler := exec.Command("g++", append([]string{
			"-shared", "-nostdlib", "-o", files[short], "-Wl,--no-as-needed,-soname," + name, "-xc++", "-", "-xnone",
		}, needs...)...)
		compiler.Stdin = strings.NewReader(fmt.Sprintf("extern const char text[] = %q;", text))
		if out, err := compiler.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	for _, major := range []string{"11", "12", "13"} {
		build("link"+major, "libnvJitLink.so."+major, "")
		build("blas"+major, "libcublasLt.so."+major, "", files["link"+major], doubles+"/libcublasLt.so.12")
	}
	for short, version := range map[string]string{
		"nccl12": "2.22.3+cuda12.2", "nccl13": "2.28.3+cuda13.0", "oldNCCL": "2.17.1+cuda12.0",
	} {
		build(short, "libnccl.so.2", "NCCL version "+version, doubles+"/libnccl.so.2")
	}
	build("cudnn", "libcudnn.so.9", "", doubles+"/libcudnn.so.9")
	files["junk"] = filepath.Join(dir, "libcublasLt.so.12")
	must(t, os.WriteFile(files["junk"], []byte("not a library"), 0o666))
	return files
}

func TestGPULibrariesAreFound(t *testing.T) {
	const reportVar = "GYRE_TEST_REPORT_LIBRARIES"
	if os.Getenv(reportVar) != "" { // a process loads each library once
		file, err := cuda.BLAS()
		fmt.Println("cuBLAS:", file, err)
		version, err := cuda.NCCL()
		fmt.Println("NCCL:", version, err)
		file, err = cuda.CuDNN()
		fmt.Println("cuDNN:", file, err)
		return
	}
	machine := testenv.Machine(t, t.TempDir(), testenv.Cards(1)...)
	doubles := strings.TrimPrefix(machine[0], "LD_LIBRARY_PATH=")
	files := buildLibraries(t, doubles)

	const wheels, debian = "env/lib/python3.12/site-packages/nvidia/", "env/lib/python3.11/dist-packages/nvidia/"
	const user, foundNCCL = ".local/lib/python3.13/site-packages/nvidia/", `.*\nNCCL: 22203 <nil>`
	cuda13 := map[string]string{wheels + "cu13/lib": "blas13 link13", wheels + "nccl/lib": "nccl13"}
	for name, c := range map[string]struct {
		folders   map[string]string
		env, want string // ~ is the folder that has the others
	}{
		"wheels of CUDA 12": {
			map[string]string{wheels + "cublas/lib": "blas12 link12", wheels + "nccl/lib": "nccl12"},
			"VIRTUAL_ENV=~/env", "cublas/lib/libcublasLt.so.12 <nil>" + foundNCCL,
		},
		"wheels of CUDA 13": {
			cuda13, "VIRTUAL_ENV=~/env GYRE_DOUBLE_DRIVER=13000", "cu13/lib/libcublasLt.so.13 <nil>" + foundNCCL,
		},
		"a dependency in another wheel": {
			map[string]string{debian + "cublas/lib": "blas12", debian + "other/lib": "link12"},
			"PATH=~/env/bin", "cublas/lib/libcublasLt.so.12 <nil>",
		},
		"conda": {
			map[string]string{"env/conda-meta": "", "env/targets/x86_64-linux/lib": "blas12 link12", "env/lib": "nccl12"},
			"CONDA_PREFIX=~/env", "linux/lib/libcublasLt.so.12 <nil>" + foundNCCL,
		},
		"the toolkit": {
			map[string]string{"cuda/lib64": "blas12 link12"}, "CUDA_HOME=~/cuda", "lib64/libcublasLt.so.12 <nil>",
		},
		"the system's loader": {
			map[string]string{"system": "blas12 link12 nccl13"}, "LD_LIBRARY_PATH=driver:system",
			`system/libcublasLt.so.12 <nil>\nNCCL: .*system/libnccl.so.2" \(it is for CUDA 13`,
		},
		"LD_LIBRARY_PATH comes first": {
			map[string]string{"driver": "blas12 link12", wheels + "cu13/lib": "blas13 link13"},
			"VIRTUAL_ENV=~/env GYRE_DOUBLE_DRIVER=13000", "driver/libcublasLt.so.12 <nil>",
		},
		"past what cannot be used": {
			map[string]string{
				"driver": "junk oldNCCL", wheels + "cu13/lib": "blas13 link13", wheels + "nccl/lib": "nccl13",
				user + "cublas/lib": "blas12 link12", user + "nccl/lib": "nccl12",
			},
			"VIRTUAL_ENV=~/env", `\.local/.*libcublasLt.so.12 <nil>` + foundNCCL,
		},
		"too new": {
			cuda13, "VIRTUAL_ENV=~/env",
			`so.13" \(it is for CUDA 13, and the driver only for 12.2\).* driver 580.*pip install nvidia-cublas-cu12.*\n` +
				`NCCL: .*\(it is for CUDA 13, .*pip install`,
		},
		"too old": {
			map[string]string{"driver": "blas11 link11 oldNCCL"}, "",
			`\(it is for CUDA 11\).*\nNCCL: .*\(it is version 2.17.1\), and Gyre needs 2.18`,
		},
		"a missing dependency": {map[string]string{"driver": "blas12"}, "", `cannot be used: .*libnvJitLink.so.12: cannot open`},
		"cuDNN":                {nil, "LD_LIBRARY_PATH=" + doubles, `cuDNN: /.*libcudnn.so.9 <nil>`},
		"cuDNN for CUDA 13":    {nil, "GYRE_DOUBLE_CUDNN_CUDA=13000 LD_LIBRARY_PATH=" + doubles, `cuDNN cannot be used: .*for CUDA 13`},
		"a part of cuDNN":      {map[string]string{"driver": "cudnn"}, "", `cuDNN cannot be used: .*libcudnn_graph.so.9: cannot open`},
		"none": {
			map[string]string{wheels + "cublas/lib": "blas12 link12"}, "VIRTUAL_ENV=env",
			`cuBLAS is missing: .*pip install .*\nNCCL: 0 NCCL is missing: .*pip install .*\ncuDNN:  cuDNN is missing`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			home := filepath.Join(t.TempDir(), "[home]")
			must(t, os.MkdirAll(home+"/driver", 0o777))
			must(t, os.Symlink(doubles+"/libcuda.so.1", home+"/driver/libcuda.so.1"))
			for folder, shorts := range c.folders {
				must(t, os.MkdirAll(filepath.Join(home, folder), 0o777))
				for short := range strings.FieldsSeq(shorts) {
					must(t, os.Link(files[short], filepath.Join(home, folder, filepath.Base(files[short]))))
				}
			}
			self, err := os.Executable()
			must(t, err)
			report := exec.Command(self, "-test.run=^TestGPULibrariesAreFound$")
			report.Dir, report.Env = home, []string{reportVar + "=1", machine[1]}
			for variable := range strings.FieldsSeq("HOME=~ LD_LIBRARY_PATH=~/driver " + c.env) {
				report.Env = append(report.Env, strings.Replace(variable, "~", home, 1))
			}
			if out, err := report.CombinedOutput(); err != nil || !regexp.MustCompile(c.want).Match(out) {
				t.Errorf("got %v and\n%s\nwant %s", err, out, c.want)
			}
		})
	}
}
