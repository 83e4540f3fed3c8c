// Package endpoint answers prediction requests over HTTP. It passes their rows through a graph of stages. Each stage
// has a queue with dynamic batching, and replicas that run in this process or connect to it over a link.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// The limits of a request, and of all that an endpoint holds at once.
const (
	maxBodyBytes = 16 << 20
	maxRows      = 10_000
	maxHeldBytes = 512 << 20
)

// An Endpoint serves the routes of one model or pipeline, across its versions.
type Endpoint struct {
	name string
	metrics
	held atomic.Int64 // bytes of bodies

	mu      sync.Mutex
	current *version
	changed chan struct{} // closed when current changes
	down    string        // why there is no version, unless one is on its way
}

type version struct {
	*Graph
	signature Signature
	requests  atomic.Int64 // under way
}

func (v *version) release() {
	v.requests.Add(-1)
	v.users.Done()
}

// New returns an endpoint with no graph yet. Requests wait for one.
func New(name string, labels prometheus.Labels) *Endpoint {
	return &Endpoint{name: name, metrics: newMetrics(labels), changed: make(chan struct{})}
}

// Serve sends new requests to a graph. The result reports whether the previous graph has drained.
func (e *Endpoint) Serve(g *Graph) (drained func() bool) {
	return e.set(&version{Graph: g, signature: g.signature()}, "")
}

// Refuse fails new requests with a reason. With "", they wait for a graph instead.
func (e *Endpoint) Refuse(reason string) (drained func() bool) { return e.set(nil, reason) }

func (e *Endpoint) set(v *version, down string) func() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	old := e.current
	close(e.changed)
	e.current, e.down, e.changed = v, down, make(chan struct{})
	return func() bool { return old == nil || old.requests.Load() == 0 }
}

// acquire returns the current version. The caller must release it.
func (e *Endpoint) acquire(ctx context.Context, wait bool) (*version, error) {
	for {
		e.mu.Lock()
		v, down, changed := e.current, e.down, e.changed
		if v != nil {
			v.requests.Add(1)
			v.users.Add(1)
		}
		e.mu.Unlock()
		if v != nil {
			return v, nil
		} else if down != "" {
			return nil, statusErrorf(http.StatusServiceUnavailable, "%s", down)
		}
		if wait {
			select {
			case <-changed:
				continue
			case <-ctx.Done():
			case <-time.After(queueTimeout):
			}
		}
		return nil, statusErrorf(http.StatusServiceUnavailable, "the model is still being deployed")
	}
}

// Route answers a request, whose path is given without the prefix that led here.
func (e *Endpoint) Route(w http.ResponseWriter, r *http.Request, path string) {
	began := time.Now()
	events := &eventWriter{w: w}
	body, predicts, err := e.route(events, r, path)
	// The server's own deadline runs from the start, and a generation lifts it.
	if time.Since(began) > time.Second || strings.HasPrefix(path, openAIPrefix) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
	}
	switch {
	case events.began && err != nil:
		_ = events.send(openAIError(err))
	case events.began:
	case err != nil:
		Fail(w, path, err)
	default:
		Reply(w, body, nil)
	}
	if predicts {
		e.count(statusOf(err), time.Since(began))
	}
}

func (e *Endpoint) route(events *eventWriter, r *http.Request, path string) (body []byte, predicts bool, err error) {
	w := events.w
	handle, err := e.find(path)
	if err != nil {
		return nil, false, err
	} else if r.Method != handle.method && (r.Method != http.MethodHead || handle.method != http.MethodGet) {
		w.Header().Set("Allow", handle.method)
		return nil, false, statusErrorf(http.StatusMethodNotAllowed, "this route takes %s, not %.20s", handle.method,
			r.Method)
	}
	if predicts = r.Method == http.MethodPost; predicts {
		var held int64
		defer func() { e.held.Add(-held) }()
		if body, err = e.read(w, r, &held); err != nil {
			return nil, true, err
		}
	}
	v, err := e.acquire(r.Context(), predicts)
	if err != nil {
		return nil, predicts, err
	}
	defer v.release()
	if handle.version != "" && handle.version != strconv.Itoa(v.Version) {
		return nil, predicts, statusErrorf(http.StatusNotFound, "the model has only version %d", v.Version)
	}
	body, err = handle.answer(request{r, e.name, v, body, events})
	return body, predicts, err
}

// A request has been read, and given its version.
type request struct {
	*http.Request
	name string
	*version
	body   []byte
	events *eventWriter // for an answer that is streamed, which has no other body
}

type route struct {
	method, version string
	answer          func(request) ([]byte, error)
}

var modelPath = regexp.MustCompile(`^/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer|)/?$`)

// ModelOf returns the name of the model that a path of the Open Inference Protocol has, or "".
func ModelOf(path string) string {
	if parts := modelPath.FindStringSubmatch(path); parts != nil {
		return parts[1]
	}
	return ""
}

func (e *Endpoint) find(path string) (route, error) {
	if path == "/predict" || path == "" || path == "/" {
		return route{http.MethodPost, "", predict}, nil
	} else if answer := serverRoutes[strings.TrimSuffix(path, "/")]; answer != "" {
		return route{http.MethodGet, "", func(request) ([]byte, error) { return []byte(answer), nil }}, nil
	} else if strings.HasPrefix(path, openAIPrefix) {
		return e.findOpenAI(path)
	}
	switch parts := modelPath.FindStringSubmatch(path); {
	case parts == nil:
		return route{}, statusErrorf(http.StatusNotFound, "there is no route %.200q; POST to /predict", path)
	case parts[1] != e.name:
		return route{}, statusErrorf(http.StatusNotFound, "there is no model %.200q here, only %q", parts[1], e.name)
	case parts[3] == "/infer":
		return route{http.MethodPost, parts[2], infer}, nil
	case parts[3] == "/ready":
		return route{http.MethodGet, parts[2], modelReady}, nil
	default:
		return route{http.MethodGet, parts[2], modelMetadata}, nil
	}
}

// read reads a body. It counts bytes as they arrive, so a false Content-Length reserves no memory.
func (e *Endpoint) read(w http.ResponseWriter, r *http.Request, held *int64) ([]byte, error) {
	const piece = 64 << 10
	body := make([]byte, 0, min(max(r.ContentLength, 511)+1, piece))
	for r.ContentLength <= maxBodyBytes && len(body) <= maxBodyBytes {
		if len(body) == cap(body) {
			body = append(body, 0)[:len(body)]
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(10 * time.Second))
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body, *held = body[:len(body)+n], *held+int64(n)
		switch {
		case e.held.Add(int64(n)) > maxHeldBytes:
			return nil, statusErrorf(http.StatusServiceUnavailable,
				"the requests in flight hold %d MiB, which is the limit; try again", maxHeldBytes>>20)
		case errors.Is(err, io.EOF) && len(body) <= maxBodyBytes:
			if len(body) >= 511 && r.ContentLength < 0 || len(body) >= piece {
				// if it expired, it would cancel the request's context
				_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
			}
			return body, nil
		case err != nil && !errors.Is(err, io.EOF):
			return nil, statusErrorf(http.StatusBadRequest, "reading the body: %v", err)
		}
	}
	w.Header().Set("Connection", "close")
	return nil, statusErrorf(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d MiB",
		maxBodyBytes>>20)
}

var jsonType, noSniff = []string{"application/json"}, []string{"nosniff"}

// Reply sends JSON, or an error as {"error":TEXT}.
func Reply(w http.ResponseWriter, body []byte, err error) {
	if err != nil {
		body = fmt.Appendf(nil, `{"error":%s}`, quote(err.Error()))
	}
	sendJSON(w, statusOf(err), body)
}

// Fail sends an error in the shape that the clients of a path expect. The path is as for [Endpoint.Route].
func Fail(w http.ResponseWriter, path string, err error) {
	if strings.HasPrefix(path, openAIPrefix) {
		sendJSON(w, statusOf(err), openAIError(err))
	} else {
		Reply(w, nil, err)
	}
}

func statusOf(err error) int {
	if err == nil {
		return http.StatusOK
	} else if failure, ok := errors.AsType[*StatusError](err); ok {
		return failure.Status
	}
	return http.StatusInternalServerError
}

func sendJSON(w http.ResponseWriter, status int, body []byte) {
	header := w.Header()
	switch status {
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		header.Set("Retry-After", "1")
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	}
	header["Content-Type"], header["X-Content-Type-Options"] = jsonType, noSniff
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n'))
}
