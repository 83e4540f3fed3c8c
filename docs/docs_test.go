// Package docs_test holds the manual to the product: its commands are run, its code is code that a
// test runs, and its links lead somewhere.
package docs_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gyre/gyre/internal/jobspec"
)

const onNEON = "CGO_ENABLED=0 GOARCH=arm64 go test -short -exec 'qemu-aarch64 -cpu cortex-a53' " +
	"./internal/compute/kernel"

// elsewhere lists the commands that cannot run inside a test, each with a file and the line of it
// that runs the command.
var elsewhere = map[string][2]string{
	onNEON:          {".ci/run", onNEON},
	"go test ./...": {".ci/run", "go test ./..."},
	"go install github.com/gyre/gyre/cmd/gyre@latest": {".ci/install", `go install "$module/cmd/gyre@latest"`},
	"go get github.com/gyre/gyre":                     {".ci/install", `go get "$module"`},
	// which is what it runs
	"gyre bench install":                      {".ci/tools", "bench/peers/install"},
	"gyre bench --out results":                {"bench/bench_test.go", "func TestHarness("},
	"gyre train -f examples/fashion/job.yaml": {"heavy_test.go", "examples/fashion/job.yaml"},
}

// needsTheHub is the page whose commands a heavy test runs.
const needsTheHub = "docs/finetuning.md"

// everyHelp prints that of each command, at any depth.
const everyHelp = `walk() { gyre $1 --help; for c in $(gyre $1 --help | sed -n '/ [Cc]ommands:$/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
	[ $c = help -o $c = completion ] || (walk "$1 $c"); done; }; walk ""`

var onAHost = regexp.MustCompile(`^gyre .* # on \w+$`)

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// files lists the repository's files that match a pattern, from its root.
func files(t *testing.T, pattern string) (paths []string) {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	err := fs.WalkDir(os.DirFS(".."), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == "runs" || path != "." && strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case entry.Type().IsRegular() && wanted.MatchString(path):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	return paths
}

func pages(t *testing.T) []string {
	return files(t, `^(README|CHANGELOG|CONTRIBUTING|docs/[^/]*)\.md$`)
}

// blocks returns a page's fenced blocks in one language.
func blocks(t *testing.T, page, language string) (found []string) {
	for _, match := range fenced.FindAllStringSubmatch(read(t, page), -1) {
		if !slices.Contains([]string{"sh", "go", "yaml", "text"}, match[1]) {
			t.Errorf("%s has a block in %q, which no test checks", page, match[1])
		}
		if match[1] == language {
			found = append(found, match[2])
		}
	}
	return found
}

func TestCommandsRun(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the command and the examples")
	}
	clone, bin := t.TempDir(), t.TempDir()
	for _, path := range files(t,
		`\.(go|s|ptx|zip|mod|sum)$|^examples/|^python/gyre_ray/|^bench/peers/|^internal/observe/dashboard/assets/`) {
		target := filepath.Join(clone, path)
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(target, []byte(read(t, path)), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("GOBIN", bin)
	run := func(line string) string {
		command := exec.CommandContext(t.Context(), "sh", "-ec", line)
		command.Dir = clone
		defer func(began time.Time) { t.Logf("%v: %s", time.Since(began).Round(time.Millisecond), line) }(time.Now())
		out, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", line, err, out)
		}
		return string(out)
	}
	run("go install ./cmd/gyre")

	outputs := map[string][]string{}
	for _, page := range pages(t) {
		for line := range strings.Lines(strings.Join(blocks(t, page, "sh"), "")) {
			line = strings.TrimSpace(line)
			if page == needsTheHub {
				continue
			} else if strings.Contains(read(t, "internal/testing/clustertest/manual_linux_test.go"),
				`, "`+filepath.Base(page)+`")`) && page != "docs/clusters.md" {
				continue // that test runs all of the page's commands
			}
			if at, ok := elsewhere[line]; page == "docs/clusters.md" || page == "docs/launchers.md" {
				// These need several hosts. One test reads the lines that name theirs, and others quote the rest.
				if !onAHost.MatchString(line) && !slices.ContainsFunc(files(t, `^internal/testing/clustertest/`),
					func(path string) bool { return strings.Contains(read(t, path), line) }) {
					t.Errorf("no test runs %s", line)
				}
			} else if !ok {
				outputs[page] = append(outputs[page], run(line))
			} else if !strings.Contains(read(t, at[0]), at[1]) {
				t.Errorf("%s no longer runs %s", at[0], line)
			}
		}
	}

	if !regexp.MustCompile(`done: .* val_accuracy (8[5-9]|9\d)\.`).MatchString(outputs["docs/graphs.md"][0]) {
		t.Errorf("the graph's example printed:\n%s", outputs["docs/graphs.md"][0])
	}
	first := outputs["README.md"][0]
	end := regexp.MustCompile(
		`(?m)^done: .* val_accuracy (9[7-9]|100)\.\d+%\n(?s:.*)^to predict: (go run .*)$`).FindStringSubmatch(first)
	if end == nil {
		t.Fatalf("the README's command must reach 97%% and say how to predict, but it printed:\n%s", first)
	}
	if got := strings.Count(run(end[2]), "\n"); got != 361 {
		t.Errorf("%s printed %d lines", end[2], got)
	}

	manual := read(t, "docs/command.md")
	for _, flag := range regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`).FindAllStringSubmatch(run(everyHelp), -1) {
		if flag[1] != "--help" && !strings.Contains(manual, "`"+flag[1]+"`") {
			t.Errorf("docs/command.md lacks %s", flag[1])
		}
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	manual := read(t, "docs/command.md")
	for _, key := range jobspec.Keys() {
		if !strings.Contains(manual, "`"+key+"`") {
			t.Errorf("docs/command.md lacks the key %s", key)
		}
	}
}

func TestCodeIsFromTestsAndExamples(t *testing.T) {
	indent := regexp.MustCompile(`(?m)^\t+`)
	var sources []string
	for _, path := range files(t, `_test\.go$|^examples/.*\.(go|yaml)$`) {
		sources = append(sources, indent.ReplaceAllString(read(t, path), ""))
	}
	for _, page := range pages(t) {
		for _, block := range append(blocks(t, page, "go"), blocks(t, page, "yaml")...) {
			excerpt := indent.ReplaceAllString(block, "")
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, excerpt) }) {
				t.Errorf("%s has a block that is in no test or example:\n%s", page, block)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	asAnchor := strings.NewReplacer(" ", "-", "'", "", ",", "", "`", "")
	for _, page := range pages(t) {
		prose := fenced.ReplaceAllString(read(t, page), "")
		for _, link := range regexp.MustCompile(`\]\(([^)#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(prose, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(filepath.Join("..", target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if heading := "#-" + link[2] + "\n"; link[2] != "" &&
				!strings.Contains(asAnchor.Replace(strings.ToLower(read(t, target))), heading) {
				t.Errorf("%s: %s has no heading for #%s", page, target, link[2])
			}
		}
	}
}
