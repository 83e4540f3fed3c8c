//go:build kit

package kittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

const secret = "a-token-that-no-report-may-hold"

// wantExit runs a command, and returns its output.
func wantExit(t *testing.T, status int, command *exec.Cmd) string {
	t.Helper()
	out, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != status {
		t.Errorf("%s: %v, want the status %d\n%s", command, err, status, out)
	}
	return string(out)
}

func match(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

// A machine has one simulated GPU and no Go. Its Python has PyTorch for the CPU.
type machine struct {
	*testing.T
	kit, home string
	env       []string
}

func newMachine(t *testing.T, kit string) *machine {
	t.Parallel()
	home := t.TempDir()
	m := &machine{T: t, kit: kit, home: home, env: append(
		testenv.Machine(t, filepath.Join(t.TempDir(), "machine"), testenv.Cards(1)...),
		"HOME="+home, "PATH="+home+":/usr/bin:/bin", "CUDA_HOME="+home, "GYRE_TOKEN="+secret,
		"GYRE_ADDRESS=not an address")}
	m.install("go", "exit 1")
	m.install("python3", `exec `+testenv.Peers()+`/bin/python "$@"`)
	return m
}

func (m *machine) install(program, script string) {
	if err := os.WriteFile(filepath.Join(m.home, program), []byte("#!/bin/sh\n"+script+"\n"), 0o777); err != nil {
		m.Fatal(err)
	}
}

// run runs the kit, and returns its report.
func (m *machine) run(status int, args ...string) string {
	m.Helper()
	command := exec.Command(filepath.Join(m.kit, "run"), append(args, "out")...)
	command.Dir, command.Env = m.TempDir(), m.env
	wantExit(m.T, status, command)
	report, err := os.ReadFile(filepath.Join(command.Dir, "out", "report.txt"))
	if err != nil {
		m.Fatal(err)
	}
	for _, private := range []string{secret, m.home, testenv.UUID(1)} {
		if strings.Contains(string(report), private) {
			m.Errorf("the report holds %s", private)
		}
	}
	m.Logf("%s", report)
	return string(report)
}

// ample keeps a busy machine from running out of time.
var ample = []string{"--seconds", "9000", "--shrink", "8192"}

func TestKit(t *testing.T) {
	testenv.Python(t)
	pack, kit := filepath.Join(testenv.Root(t), ".ci/gpu"), filepath.Join(t.TempDir(), "a kit")
	match(t, wantExit(t, 2, exec.Command(pack, "pack", ".")), "neither empty nor a kit")
	packed := wantExit(t, 0, exec.Command(pack, "pack", kit))
	if match(t, packed, `^packed \d+ MiB: .* glibc 2`); t.Failed() {
		return
	}
	t.Log(packed)

	// Between them, the first two run every part. They are two so that they take less time.
	t.Run("the trainings pass", func(t *testing.T) {
		report := newMachine(t, kit).run(0, slices.Concat(ample, []string{"--only", "models,heal,jobs"})...)
		match(t, report, `^models .* passed\nheal .* passed\njobs .* passed$`, `^--- PASS: TestGPUTrainsTheOtherModels`,
			`^--- PASS: TestGPUJobsAgreeWithTheCPU`, `^--- PASS: TestGPUJobHealsAKilledWorker`,
			`^--- PASS: TestGPUDigitsInEachPrecision`)
	})
	t.Run("the other parts pass", func(t *testing.T) {
		m := newMachine(t, kit)
		m.install("compute-sanitizer", `env; while [ "$1" != ./gyre ]; do shift; done; echo "ran $*"`)
		report := m.run(0, slices.Concat(ample, []string{"--only", "doctor,kernels,race,sanitizer"})...)
		match(t, report, `^doctor .* passed\nkernels .* passed\nrace .* incomplete: .*\nsanitizer .* passed$`,
			`^HOST +0 +GPU-00000001 `, `^--- PASS: TestGPUAgreesOnEveryLayer`, `PyTorch \S+ finds no GPU`,
			`tabular on a GPU`, `small GPT on a GPU`, `racecheck .*\n(.*\n)*ran ./gyre doctor`)
	})
	t.Run("a failure stops no later part", func(t *testing.T) {
		m := newMachine(t, kit)
		m.env = append(m.env, "GYRE_DOUBLE_DRIVER=11080")
		match(t, m.run(1, slices.Concat(ample, []string{"--only", "sanitizer,doctor"})...),
			`^doctor .* FAILED\nsanitizer .* skipped`, `driver is too old`)
	})
	t.Run("a part that hangs is stopped", func(t *testing.T) {
		m := newMachine(t, kit)
		m.install("compute-sanitizer", `trap '' QUIT; tail -f /dev/null`)
		match(t, m.run(1, "--only", "sanitizer", "--seconds", "4"), `^sanitizer .* FAILED: out of time$`)
	})
	t.Run("bad arguments", func(t *testing.T) {
		for args, want := range map[string]string{
			"": "usage", "out --only doctr": `no part "doctr"`, "out --seconds 0": "whole number",
			"out --python": "needs a value", "out --fast": "no option --fast",
		} {
			command := exec.Command(filepath.Join(kit, "run"), strings.Fields(args)...)
			command.Dir = t.TempDir()
			match(t, wantExit(t, 2, command), want)
		}
	})
}
