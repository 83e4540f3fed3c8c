// Package hubtest is a Hugging Face Hub on loopback, with one model. As on the real one, large files are in LFS, and a
// request for one is redirected to another server.
package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// URL names the model.
	URL      = "hf://" + repo
	repo     = "org/tiny"
	pageSize = 3
)

// Files are the contents of a commit, by name.
type Files map[string]string

// A Request is one that either server has had.
type Request struct {
	Storage                    bool // it went to the server of large files
	Path, Range, Authorization string
}

// A Hub is safe for concurrent use.
type Hub struct {
	// Cache is the folder of the client's cache.
	Cache   string
	storage *httptest.Server

	mu        sync.Mutex
	commits   map[string]Files
	refs      map[string]string
	requests  []Request
	intercept func(http.ResponseWriter, *http.Request) bool
}

// Start starts a hub, and points the test's environment at it and at an empty cache.
func Start(t *testing.T) *Hub {
	h := &Hub{commits: map[string]Files{}, refs: map[string]string{}}
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/"+repo+"/revision/{revision}", h.revision)
	routes.HandleFunc("/api/models/"+repo+"/tree/{revision}", h.tree)
	routes.HandleFunc("/"+repo+"/resolve/{revision}/{name...}", h.resolve)
	routes.HandleFunc("/lfs/{revision}/{name...}", h.content)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		Refuse(w, http.StatusUnauthorized, "RepoNotFound")
	})
	start := func(storage bool) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.mu.Lock()
			h.requests = append(h.requests,
				Request{storage, r.URL.Path, r.Header.Get("Range"), r.Header.Get("Authorization")})
			intercept := h.intercept
			h.mu.Unlock()
			if intercept == nil || !intercept(w, r) {
				routes.ServeHTTP(w, r)
			}
		}))
		t.Cleanup(server.Close)
		return server
	}
	h.storage = start(true)
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "HF_") || strings.HasPrefix(name, "HUGGING") || name == "TRANSFORMERS_OFFLINE" {
			t.Setenv(name, "") // which restores it afterwards
			_ = os.Unsetenv(name)
		}
	}
	t.Setenv("HF_ENDPOINT", start(false).URL)
	h.NewCache(t)
	return h
}

// NewCache points the test's environment at another empty cache, as on another machine.
func (h *Hub) NewCache(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HF_HOME", home)
	h.Cache = filepath.Join(home, "hub")
}

// Read returns the files of a folder.
func Read(t testing.TB, dir string) Files {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	files := Files{}
	for _, e := range entries {
		if content, err := os.ReadFile(filepath.Join(dir, e.Name())); err == nil {
			files[e.Name()] = string(content)
		}
	}
	return files
}

// Publish moves a branch to a new commit, and returns that.
func (h *Hub) Publish(branch string, files Files) (commit string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	commit = fmt.Sprintf("%040x", len(h.commits)+1)
	h.commits[commit], h.refs[commit], h.refs[branch] = maps.Clone(files), commit, commit
	return commit
}

// Intercept has f see each later request first. f reports whether it has answered. It may be nil.
func (h *Hub) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = f
}

// Requests returns those since it was last called.
func (h *Hub) Requests() (all []Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	all, h.requests = h.requests, nil
	return all
}

// Refuse answers with one of the hub's error codes.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

// find returns the commit that a request names. If there is none, it has answered.
func (h *Hub) find(w http.ResponseWriter, r *http.Request) (commit string, files Files) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if commit = h.refs[r.PathValue("revision")]; commit == "" {
		Refuse(w, http.StatusNotFound, "RevisionNotFound")
	}
	return commit, h.commits[commit]
}

func (h *Hub) revision(w http.ResponseWriter, r *http.Request) {
	if commit, _ := h.find(w, r); commit != "" {
		_ = json.NewEncoder(w).Encode(map[string]string{"sha": commit})
	}
}

func isLarge(name string) bool { return strings.HasSuffix(name, ".safetensors") }

func (h *Hub) tree(w http.ResponseWriter, r *http.Request) {
	commit, files := h.find(w, r)
	if commit == "" {
		return
	}
	from, _ := strconv.Atoi(r.FormValue("cursor"))
	names := slices.Sorted(maps.Keys(files))[from:]
	if len(names) > pageSize {
		names = names[:pageSize]
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?cursor=%d>; rel="next"`, r.Host, r.URL.Path, from+pageSize))
	}
	page := []map[string]any{{"type": "directory", "path": "onnx"}}
	for _, name := range names {
		content := files[name]
		id := sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))
		entry := map[string]any{"type": "file", "path": name, "size": len(content), "oid": fmt.Sprintf("%x", id)}
		if isLarge(name) {
			entry["lfs"] = map[string]any{"oid": SHA256(content), "size": len(content)}
		}
		page = append(page, entry)
	}
	_ = json.NewEncoder(w).Encode(page)
}

// SHA256 returns the name of a large file's blob.
func SHA256(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request) {
	if name := r.PathValue("name"); isLarge(name) {
		http.Redirect(
			w,
			r,
			h.storage.URL+"/lfs/"+r.PathValue("revision")+"/"+name+"?signature=secret",
			http.StatusFound,
		)
	} else {
		h.content(w, r)
	}
}

func (h *Hub) content(w http.ResponseWriter, r *http.Request) {
	commit, files := h.find(w, r)
	if content, exists := files[r.PathValue("name")]; exists {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader([]byte(content)))
	} else if commit != "" {
		Refuse(w, http.StatusNotFound, "EntryNotFound")
	}
}
