package hub_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf/hub"
	"github.com/gyre/gyre/internal/testing/hubtest"
	"github.com/gyre/gyre/internal/testing/testenv"
)

const folder = "models--org--tiny"

var weights = strings.Repeat("0123456789", 10000)

func tiny() hubtest.Files {
	return hubtest.Files{
		"config.json": "{}", "tokenizer.json": "tokens", "vocab.json": "words", "1_Pooling/config.json": "mean",
		"model.safetensors": weights, "pytorch_model.bin": "pickle", "README.md": "hello", "added_tokens.json": "",
	}
}

func start(t *testing.T) (h *hubtest.Hub, commit string) {
	h = hubtest.Start(t)
	return h, h.Publish("main", tiny())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error, part string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, want %q that says %q", err, kind, part)
	}
}

func client(t *testing.T) *hub.Client {
	c, err := hub.FromEnv()
	must(t, err)
	c.RetryAtOnce()
	t.Cleanup(c.Close)
	return c
}

func at(t *testing.T, revision string) hub.Model {
	m, err := hub.Parse(hubtest.URL + "@" + revision)
	must(t, err)
	return m
}

func download(t *testing.T, revision string) (string, error) {
	return client(t).Weights(t.Context(), at(t, revision), nil)
}

func wantWeights(t *testing.T, revision string) (dir string) {
	t.Helper()
	dir, err := download(t, revision)
	must(t, err)
	if hubtest.Read(t, dir)["model.safetensors"] != weights {
		t.Error("the weights are not those that were published")
	}
	return dir
}

func wantFiles(t *testing.T, dir, want string) {
	t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(hubtest.Read(t, dir))), " "); got != want {
		t.Errorf("got the files %q, want %q", got, want)
	}
}

// ranges returns those of the requests for large files.
func ranges(h *hubtest.Hub) (all []string) {
	for _, r := range h.Requests() {
		if r.Storage {
			all = append(all, r.Range)
		}
	}
	return all
}

// onLarge has f answer the requests for large files.
func onLarge(h *hubtest.Hub, f http.HandlerFunc) {
	h.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		large := strings.HasPrefix(r.URL.Path, "/lfs/")
		if large {
			f(w, r)
		}
		return large
	})
}

func answerAll(h *hubtest.Hub, status int, code string) {
	h.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		hubtest.Refuse(w, status, code)
		return true
	})
}

func TestOnlyWhatIsNeededIsDownloaded(t *testing.T) {
	h, commit := start(t)
	c, m := client(t), at(t, "main")
	dir, err := c.Settings(t.Context(), m)
	must(t, err)
	wantFiles(t, dir, "added_tokens.json config.json tokenizer.json")
	wantFiles(t, filepath.Join(dir, "1_Pooling"), "config.json")
	if must(t, c.CheckWeights(t.Context(), m)); ranges(h) != nil {
		t.Error("the weights were downloaded")
	}
	bytes := int64(len(weights))
	var reports []hub.Progress
	ctx := hub.WithProgress(t.Context(), func(p hub.Progress) { reports = append(reports, p) })
	for range 2 {
		_, err = c.Weights(ctx, m, nil)
		must(t, err)
	}
	wantFiles(t, dir, "added_tokens.json config.json model.safetensors tokenizer.json")
	first, last := hub.Progress{Model: hubtest.URL, Total: bytes}, reports[len(reports)-1]
	if reports[0] != first || last.Done != bytes || !last.Ended || reports[len(reports)-2].Ended {
		t.Errorf("got %v", reports)
	}
	h.Requests()
	if wantWeights(t, commit); h.Requests() != nil {
		t.Error("a pinned model in the cache needed a request")
	}
}

func TestShardsAndAdapters(t *testing.T) {
	h := hubtest.Start(t)
	const index = "model.safetensors.index.json"
	files := hubtest.Files{
		index:             `{"weight_map": {"a": "one.safetensors", "b": "two.safetensors", "c": "one.safetensors"}}`,
		"one.safetensors": "1", "two.safetensors": "1", "model-stale.safetensors": "0", "vocab.txt": "a",
	}
	dir, err := download(t, h.Publish("main", files))
	must(t, err)
	wantFiles(t, dir, index+" one.safetensors two.safetensors vocab.txt")
	delete(files, "two.safetensors")
	_, err = download(t, h.Publish("main", files))
	wantError(t, err, fault.ErrInput, `"two.safetensors", which is missing`)

	h.Publish("refs/pr/1", hubtest.Files{"adapter_config.json": "{}", "adapter_model.safetensors": "2"})
	dir, err = download(t, "refs/pr/1")
	must(t, err)
	wantFiles(t, dir, "adapter_config.json adapter_model.safetensors")
}

func TestTheCacheStandsInForTheHub(t *testing.T) {
	h, commit := start(t)
	wantWeights(t, "main")
	answerAll(h, http.StatusServiceUnavailable, "")
	h.Requests()
	if dir := wantWeights(t, "main"); filepath.Base(dir) != commit || len(h.Requests()) != 1 {
		t.Errorf("got %s, or it was not at the first failure", dir)
	}
	_, err := download(t, "dev")
	wantError(t, err, hub.ErrUnavailable, "HTTP 503")

	// Transformers leaves no list of files.
	must(t, os.RemoveAll(filepath.Join(h.Cache, folder, "trees")))
	wantWeights(t, "main")
	h.Requests()
	t.Setenv("HF_HUB_OFFLINE", "1")
	must(t, os.Remove(filepath.Join(wantWeights(t, "main"), "model.safetensors")))
	for _, revision := range []string{"main", "dev", strings.Repeat("a", 40)} {
		_, err = download(t, revision)
		wantError(t, err, fault.ErrInput, "not in the cache, and HF_HUB_OFFLINE")
	}
	if h.Requests() != nil {
		t.Error("there were requests while offline")
	}
}

func TestAMovedBranchIsFollowed(t *testing.T) {
	h, _ := start(t)
	wantWeights(t, "main")
	files := tiny()
	files["config.json"] = "{ }"
	commit := h.Publish("main", files)
	h.Requests()
	if dir := wantWeights(t, "main"); filepath.Base(dir) != commit || ranges(h) != nil {
		t.Errorf("got %s, or unchanged weights were downloaded again", dir)
	}
}

func TestRefusals(t *testing.T) {
	h, _ := start(t)
	_, err := download(t, "nope")
	wantError(t, err, fault.ErrInput, "hf://org/tiny@nope: the model has no such branch")
	_, err = download(t, h.Publish("old", hubtest.Files{"config.json": "{}", "pytorch_model.bin": "x"}))
	wantError(t, err, fault.ErrInput, `pickled ("pytorch_model.bin"), and loading a pickle can run any code`)
	_, err = download(t, h.Publish("bare", hubtest.Files{"config.json": "{}"}))
	wantError(t, err, fault.ErrInput, "no model.safetensors")

	c := client(t)
	c.SetFreeBytes(1000)
	_, err = c.Weights(t.Context(), at(t, "main"), nil)
	wantError(t, err, fault.ErrInput, "needs 100.0 kB, and the disk of "+h.Cache+" has 1.0 kB free")
	full := &fs.PathError{Op: "write", Path: "blob", Err: syscall.ENOSPC}
	wantError(t, hub.BlameCache(full), fault.ErrInput, "is full; make room, and the download will resume")

	for _, c := range []struct {
		token      string
		status     int
		code, want string
	}{
		{"", 401, "GatedRepo", "gated; accept its terms"},
		{"secret", 403, "GatedRepo", "the token has no access"},
		{"", 401, "RepoNotFound", "or it is private (HTTP 401); check the name, or set HF_TOKEN"},
		{"secret", 404, "RepoNotFound", "the token may not read it"},
		{"secret", 401, "", "refused the token"},
		{"", 200, "", "does not answer as a Hugging Face Hub"},
	} {
		t.Setenv("HF_TOKEN", c.token)
		answerAll(h, c.status, c.code)
		_, err = download(t, "dev")
		wantError(t, err, fault.ErrInput, c.want)
	}
}

func TestAnswersStayInsideTheCache(t *testing.T) {
	h, commit := start(t)
	entry := func(path, id, lfs string) string {
		return fmt.Sprintf(`[{"type": "file", "path": %q, "oid": %q, "size": 1, "lfs": {"oid": %q}}]`, path, id, lfs)
	}
	for _, c := range [][3]string{
		{"main", `{"sha": "../../x"}`, "does not answer as"},
		{commit, entry("../x", commit, ""), "cannot be right"},
		{commit, entry("config.json", "../x", ""), "cannot be right"},
		{commit, entry("model.safetensors", commit, "../x"), "cannot be right"},
		{commit, entry("model.safetensors", commit, strings.Repeat("*", 64)), "gated"},
	} {
		h.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			_, _ = fmt.Fprint(w, c[1])
			return true
		})
		_, err := download(t, c[0])
		wantError(t, err, fault.ErrInput, c[2])
	}
	if written, _ := os.ReadDir(filepath.Dir(h.Cache)); len(written) > 0 {
		t.Errorf("it wrote %v", written)
	}
}

func TestTheTokenGoesOnlyToTheHub(t *testing.T) {
	h, _ := start(t)
	must(t, os.WriteFile(filepath.Join(h.Cache, "..", "token"), []byte("secret\n"), 0o600))
	wantWeights(t, "main")
	requests := h.Requests()
	for _, r := range requests {
		if want := map[bool]string{false: "Bearer secret"}[r.Storage]; r.Authorization != want {
			t.Errorf("got %+v", r)
		}
	}
	if !slices.ContainsFunc(requests, func(r hubtest.Request) bool { return r.Storage }) {
		t.Error("nothing was redirected")
	}

	secure := httptest.NewTLSServer(http.RedirectHandler(os.Getenv("HF_ENDPOINT"), http.StatusFound))
	defer secure.Close()
	t.Setenv("HF_ENDPOINT", secure.URL)
	c := client(t)
	c.SetTLS(secure.Client().Transport.(*http.Transport).TLSClientConfig)
	_, err := c.Pin(t.Context(), at(t, "dev"))
	if wantError(t, err, fault.ErrInput, "without TLS"); h.Requests() != nil {
		t.Error("a redirect from https to http was followed")
	}
}

func TestATruncatedDownloadResumes(t *testing.T) {
	h, commit := start(t)
	onLarge(h, func(w http.ResponseWriter, _ *http.Request) { // it ignores ranges too
		w.Header().Set("Content-Length", fmt.Sprint(len(weights)))
		_, _ = fmt.Fprint(w, weights[:30000])
	})
	var last hub.Progress
	dir, err := client(t).Weights(t.Context(), at(t, commit), func(p hub.Progress) { last = p })
	wantError(t, err, hub.ErrUnavailable, "model.safetensors: the download is truncated, at 30000 of 100000 bytes")
	if wantFiles(t, dir, "added_tokens.json config.json tokenizer.json"); !last.Ended || last.Done != 30000 {
		t.Errorf("got %+v", last)
	}
	h.Intercept(nil)
	h.Requests()
	wantWeights(t, commit)
	if got := ranges(h); !slices.Equal(got, []string{"bytes=30000-"}) {
		t.Errorf("got the ranges %q", got)
	}
}

func TestAttemptsThatBringBytesAreNotCounted(t *testing.T) {
	h, commit := start(t)
	var sent atomic.Int64
	onLarge(h, func(w http.ResponseWriter, _ *http.Request) {
		end := sent.Add(5000)
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-99999/100000", end-5000))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = fmt.Fprint(w, weights[end-5000:end])
	})
	wantWeights(t, commit)
}

func TestASilentServerIsGivenUp(t *testing.T) {
	h, commit := start(t)
	c := client(t)
	_, err := c.Settings(t.Context(), at(t, commit))
	must(t, err)
	onLarge(h, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	c.SetTimeouts(10 * time.Millisecond)
	_, err = c.Weights(t.Context(), at(t, commit), nil)
	wantError(t, err, hub.ErrUnavailable, "was silent")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = client(t).Weights(ctx, at(t, commit), func(hub.Progress) { cancel() })
	wantError(t, err, context.Canceled, "")
}

func TestWrongBytesNeverEnterTheCache(t *testing.T) {
	h, commit := start(t)
	blob := filepath.Join(h.Cache, folder, "blobs", hubtest.SHA256(weights))
	for content, want := range map[string]string{"x" + weights[1:]: "match its hash", weights + "x": "more than its"} {
		onLarge(h, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, content) })
		_, err := download(t, commit)
		wantError(t, err, fault.ErrInput, want)
		if left, _ := filepath.Glob(blob + "*"); left != nil {
			t.Errorf("it left %q", left)
		}
	}
	h.Intercept(nil)
	must(t, os.WriteFile(blob+".incomplete", []byte("wrong"), 0o666))
	wantWeights(t, commit)
	must(t, os.Truncate(blob, 10))
	wantWeights(t, commit)

	h.NewCache(t)
	h.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/tokenizer.json") {
			_, _ = fmt.Fprint(w, "TOKENS")
			return true
		}
		return false
	})
	_, err := download(t, commit)
	wantError(t, err, fault.ErrInput, "tokenizer.json: the download is corrupt")
}

func TestAMachineDownloadsOnce(t *testing.T) {
	h, commit := start(t)
	var group errgroup.Group
	for range 6 {
		c, m := client(t), at(t, commit)
		group.Go(func() error {
			_, err := c.Weights(t.Context(), m, nil)
			return err
		})
	}
	must(t, group.Wait())
	if wantWeights(t, commit); len(ranges(h)) != 1 {
		t.Error("the weights were not downloaded exactly once")
	}
}

func TestHuggingfaceHubSharesTheCache(t *testing.T) {
	h, commit := start(t)
	wantWeights(t, "main")
	hash := hubtest.SHA256(weights)
	python := testenv.Transformers(
		t,
		"testdata/cache.py",
		commit,
		filepath.Join(h.Cache, ".locks", folder, hash+".lock"),
	)
	python.Env, python.Stderr = append(python.Env, "HF_HUB_CACHE="+h.Cache), os.Stderr
	in, err := python.StdinPipe()
	must(t, err)
	out, err := python.StdoutPipe()
	must(t, err)
	must(t, python.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)

	must(t, os.Remove(filepath.Join(h.Cache, folder, "blobs", hash)))
	c := client(t)
	c.SetTimeouts(time.Millisecond)
	if _, err = c.Weights(
		t.Context(),
		at(t, commit),
		nil,
	); !strings.Contains(
		fmt.Sprint(err),
		"another process holds",
	) {
		t.Errorf("got %v", err)
	}
	must(t, in.Close())
	must(t, python.Wait())
	wantWeights(t, commit)
}

func TestWhereTheCacheIs(t *testing.T) {
	hubtest.Start(t)
	t.Setenv("HF_HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	for _, c := range [][3]string{
		{"HOME", "/h", "/h/.cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "/x", "/x/huggingface/hub"},
		{"HF_HOME", "~/hf", "/h/hf/hub"},
		{"HF_HUB_CACHE", "$HOME/models", "/h/models"},
	} {
		if t.Setenv(c[0], c[1]); client(t).Cache() != c[2] {
			t.Errorf("%v: got %s", c, client(t).Cache())
		}
	}
}

func FuzzParse(f *testing.F) {
	for url, want := range map[string]string{
		"hf://gpt2": "hf://gpt2@main", "hf://a/b.c-d/": "hf://a/b.c-d@main", "hf://a/b@refs/pr/1": "hf://a/b@refs/pr/1",
		"hf://": "", "hf://a/b/c": "", "hf://a/b@": "", "hf://a/b@../x": "", "hf://../b": "", "hf://a--b": "", "a/b": "",
		"hf://me:secret@a/b": "", "hf://a/b?token=secret": "", "hf://hf_" + strings.Repeat("secret", 6) + "@a/b": "",
	} {
		if m, err := hub.Parse(url); want == "" {
			wantError(f, err, fault.ErrInput, "")
		} else if m.String() != want {
			f.Errorf("%s: got %v, %v", url, m, err)
		}
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, url string) {
		m, err := hub.Parse(url)
		if err != nil {
			return
		}
		repo, revision, _ := strings.Cut(strings.TrimPrefix(m.String(), "hf://"), "@")
		if again, _ := hub.Parse(m.String()); again != m || !fs.ValidPath(repo) || !fs.ValidPath(revision) {
			t.Errorf("got %v", m)
		}
	})
}
