package clustertest

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/testing/testenv"
)

const (
	// labVar holds the folder of a test that is inside its namespaces, and binVar that of the command.
	labVar, binVar = "GYRE_LAB", "GYRE_LAB_BIN"
	token          = "a token that only these tests use"
	// patience is far longer than anything takes, so that it ends only a test that hangs.
	patience = 2 * time.Minute
	// startsRay is the test that runs before the others, since Ray gives up starting if it is kept from the processor.
	startsRay = "TestTheCommandAgainstRay"
)

var bin = os.Getenv(binVar)

func TestMain(m *testing.M) {
	gyre.Main()
	if order := os.Getenv(loopVar); order != "" {
		os.Exit(loopMain(order))
	}
	_ = flag.Set("test.parallel", "8") // they mostly wait; the command line may still say otherwise
	if bin != "" {
		os.Exit(m.Run())
	}
	bin, _ = os.MkdirTemp("", "gyre-lab")
	code := m.Run()
	_ = os.RemoveAll(bin)
	os.Exit(code)
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-tags", "nocloud", "-o", bin, "../../../cmd/gyre").CombinedOutput()
})

// A lab is one test's hosts. Its folder is the only disk that they share.
type lab struct {
	*testing.T
	dir       string
	hosts     []*host
	processes []*process
}

// enter returns nil after it has run the test again inside new namespaces, and there returns the lab.
// tools are the programs that the test needs.
func enter(t *testing.T, tools ...string) *lab {
	if dir := os.Getenv(labVar); dir != "" {
		return newLab(t, dir)
	}
	if testing.Short() {
		t.Skip("builds the command, and waits out real deadlines")
	}
	path := strings.Join([]string{
		bin, os.Getenv("PATH"), "/usr/sbin", "/sbin", filepath.Join(os.TempDir(), "gyre-kube-1", "bin"),
	}, ":")
	probe := testenv.Isolated(`ip link add x type veth; nft list tables; for tool; do command -v "$tool"; done`,
		append(tools, "nsenter")...)
	if probe.Env = []string{"PATH=" + path}; os.Geteuid() != 0 || probe.Run() != nil {
		testenv.Missing(t, fmt.Sprintf("root, network namespaces, ip, nft and %q", tools))
	}
	if t.Name() != startsRay && !strings.HasPrefix(t.Name(), "TestOnBoth") {
		t.Parallel()
	}
	if out, err := build(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	inside := testenv.Isolated(`"$@"`, self, "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	inside.Env = []string{
		"PATH=" + path, labVar + "=" + t.TempDir(), binVar + "=" + bin, "GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"GYRE_PEERS=" + testenv.Peers(), "TMPDIR=" + os.TempDir(),
	}
	if out, err := inside.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	} else if testing.Verbose() {
		t.Logf("%s", out)
	}
	return nil
}

func newLab(t *testing.T, dir string) *lab {
	l := &lab{T: t, dir: dir}
	l.write("token", token)
	l.write("hosts", "127.0.0.1 localhost\n")
	l.write("resolv.conf", "nameserver 127.0.0.1\n")
	l.must(os.CopyFS(l.path("digits"), os.DirFS(filepath.Join(testenv.Root(t), "examples", "digits"))))
	l.sh(`cd "$1"; mkdir home
		mount --bind hosts /etc/hosts; mount --bind resolv.conf /etc/resolv.conf; mount -t tmpfs none /dev/shm
		ip link add bridge0 type bridge; ip link set bridge0 up`, dir)
	t.Cleanup(func() {
		if t.Failed() {
			for _, p := range l.processes {
				t.Logf("on %s, %q said:\n%s", p.host.name, p.args, p.text())
			}
		}
	})
	return l
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(name, text string) string {
	l.must(os.WriteFile(l.path(name), []byte(text), 0o700))
	return l.path(name)
}

func (l *lab) read(name string) string {
	text, _ := os.ReadFile(l.path(name))
	return string(text)
}

func (l *lab) sh(script string, args ...string) {
	l.Helper()
	if out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		l.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// until waits for a condition that nothing announces.
func (l *lab) until(what string, holds func() bool) {
	l.Helper()
	for began := time.Now(); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Since(began) > patience {
			l.Fatalf("waited in vain until %s", what)
		}
	}
}

func (l *lab) match(text string, patterns ...string) {
	l.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			l.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

// pids returns the live processes whose command line matches.
func (l *lab) pids(pattern string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		line, _ := os.ReadFile(path) // a zombie has none
		if strings.Contains(string(line), token) {
			l.Errorf("the token is in the arguments %q", line)
		}
		if pid, _ := strconv.Atoi(strings.Split(path, "/")[2]); regexp.MustCompile(pattern).Match(line) {
			pids = append(pids, pid)
		}
	}
	return pids
}

const workerLine, gyreLine = `-worker\x00`, `-worker\x00|(^|/)gyre\x00`

// wantTidy checks that no such process is left, nor any shared memory or temporary file, and that
// no log has the token.
func (l *lab) wantTidy(pattern string) {
	l.Helper()
	l.until("no stray process is left", func() bool { return len(l.pids(pattern)) == 0 })
	strays, _ := filepath.Glob("/dev/shm/*")
	for _, h := range l.hosts {
		more, _ := filepath.Glob(h.path("tmp/gyre*"))
		strays = append(strays, more...)
	}
	if len(strays) > 0 {
		l.Errorf("%q are left", strays)
	}
	for _, p := range l.processes {
		if strings.Contains(p.text(), token) {
			l.Errorf("the token is in the log of %q", p.args)
		}
	}
}
