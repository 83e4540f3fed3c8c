package cuda

import (
	"cmp"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
)

// systemLoader stands for the folders that the system's loader knows.
const systemLoader = ""

// searchFolders returns where to look for a library of CUDA's toolkit, in order.
func searchFolders() (folders []string) {
	add := func(root string, patterns ...string) {
		if !filepath.IsAbs(root) { // unset, or in whatever folder the job happens to run
			return
		}
		for _, pattern := range patterns {
			matches, _ := fs.Glob(os.DirFS(root), pattern)
			for _, match := range matches {
				if folder := filepath.Join(root, match); !slices.Contains(folders, folder) {
					folders = append(folders, folder)
				}
			}
		}
	}
	for _, folder := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		add(folder, ".")
	}
	// A wheel has a folder of its own, such as nvidia/cublas/lib. Most of those for CUDA 13 share nvidia/cu13/lib.
	const wheels, toolkit = "nvidia/*/lib", "targets/*/lib"
	for _, folder := range filepath.SplitList(os.Getenv("PYTHONPATH")) {
		add(folder, wheels)
	}
	for _, prefix := range pythonPrefixes() {
		add(prefix, "lib*/python3*/*-packages/"+wheels)
		if _, err := os.Stat(filepath.Join(prefix, "conda-meta")); err == nil {
			add(prefix, "lib", toolkit)
		}
	}
	folders = append(folders, systemLoader)
	for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda"} {
		add(root, "lib64", toolkit)
	}
	return folders
}

// pythonPrefixes returns the folders under which pip and conda may have installed, the active environment first.
func pythonPrefixes() []string {
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		prefixes = append(prefixes, filepath.Dir(filepath.Clean(bin)))
	}
	python, _ := exec.LookPath("python3")
	if target, err := filepath.EvalSymlinks(python); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(target)))
	}
	home, _ := os.UserHomeDir()
	return append(prefixes, cmp.Or(os.Getenv("PYTHONUSERBASE"), filepath.Join(home, ".local")))
}

// search loads the first of the library's files that the driver can run.
func (l *library) search() error {
	driverCUDA, err := driverVersion()
	if err != nil {
		return err
	}
	var tried, refused []string
	folders := searchFolders()
	for _, folder := range folders {
		for _, name := range l.files {
			path, found := locate(folder, name)
			if !found || slices.Contains(tried, path) {
				continue
			}
			tried = append(tried, path)
			if err = l.suits(path, driverCUDA); err == nil {
				err = l.bind(path, folders)
			}
			if err == nil {
				return nil
			}
			refused = append(refused, fmt.Sprintf("%q (%v)", path, err))
		}
	}
	if len(refused) == 0 {
		return fault.Inputf("%s is missing: there is none in LD_LIBRARY_PATH, Python's or conda's environment, or "+
			"the system's folders, and Gyre needs %s; %s", l.what, l.needed, l.advice)
	}
	return fault.Inputf("%s cannot be used: found %s, and Gyre needs %s; %s", l.what, strings.Join(refused, " and "),
		l.needed, l.advice)
}

// locate returns the path of a library in a folder. The system's loader tells it only by loading the library.
func locate(folder, name string) (path string, found bool) {
	if folder != systemLoader {
		path = filepath.Join(folder, name)
		_, err := os.Stat(path)
		return path, err == nil
	}
	handle, err := openLibrary(name)
	if err != nil {
		return "", false
	}
	return cmp.Or(pathOf(handle), name), true
}

// checkCUDA says why a library for a major version of CUDA cannot be used. Any driver of that major version runs it.
func checkCUDA(major, driverCUDA int) error {
	if major > driverCUDA/1000 {
		return fmt.Errorf("it is for CUDA %d, and the driver only for %s", major, Version(driverCUDA))
	}
	return nil
}

var (
	ofNVIDIA = regexp.MustCompile(`^lib(cu|nv)`)
	ofDriver = regexp.MustCompile(`^lib(cuda\.|nvidia-)`)
)

// openWithDependencies first loads the toolkit's libraries that a file needs, since the system's loader may find none,
// or those of another release. It takes each from beside the file, or else from the first of the folders that has it.
// The file is a dependency of those that are named in chain.
func openWithDependencies(path string, folders, chain []string) (uintptr, error) {
	var needed []string
	if file, err := elf.Open(path); err == nil { // otherwise the loader says what is wrong
		needed, _ = file.ImportedLibraries()
		_ = file.Close()
	}
	for _, name := range needed {
		if !ofNVIDIA.MatchString(name) || ofDriver.MatchString(name) || slices.Contains(chain, name) {
			continue
		}
		for _, folder := range slices.Concat([]string{filepath.Dir(path)}, folders) {
			if dependency, found := locate(folder, name); found {
				if _, err := openWithDependencies(dependency, folders, append(chain, name)); err != nil {
					return 0, err
				}
				break
			}
		}
	}
	return openLibrary(path)
}

// findText returns a match among the constants of a library, which it does not load.
func findText(path string, pattern *regexp.Regexp) []byte {
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	var constants []byte
	if section := file.Section(".rodata"); section != nil {
		constants, _ = section.Data()
	}
	return pattern.Find(constants)
}
