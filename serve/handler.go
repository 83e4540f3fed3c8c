package serve

import (
	"cmp"
	"context"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/predict"
	"github.com/gyre/gyre/serve/internal/endpoint"
)

// A Handler serves a deployment in this process: POST /predict, OpenAI's API under /v1, the Open Inference Protocol
// under /v2, and GET /metrics. To mount it below a path, use [http.StripPrefix].
type Handler struct {
	endpoint *endpoint.Endpoint
	key      endpoint.Key
	metrics  http.Handler

	mu       sync.Mutex      // held during a change of version; requests never wait for it
	versions []*localVersion // the last is the current one
	latest   int
	retiring sync.WaitGroup
}

// Open loads a deployment's models, which share this machine's cores. It ignores Scaling, except for a GPU in
// Resources. Without a PredictKey the handler has no authentication. It does not need gyre.Main.
func Open(ctx context.Context, d Deployment) (*Handler, error) {
	d.Name = cmp.Or(d.Name, "model")
	v, err := loadVersion(ctx, d)
	if err != nil {
		return nil, err
	}
	h := &Handler{
		endpoint: endpoint.New(d.Name, prometheus.Labels{"deployment": d.Name}), key: endpoint.KeyOf(v.spec.PredictKey),
	}
	h.serve(v)
	registry := prometheus.NewRegistry()
	registry.MustRegister(h.endpoint)
	h.metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return h, nil
}

// ServeHTTP implements [http.Handler]. The routes for the server's health need no key.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if answer := endpoint.ServerRoute(r); answer != nil {
		endpoint.Reply(w, answer, nil)
	} else if err := h.key.Check(r); h.key != "" && err != nil {
		endpoint.Fail(w, r.URL.Path, err)
	} else if r.URL.Path == "/metrics" {
		h.metrics.ServeHTTP(w, r)
	} else {
		h.endpoint.Route(w, r, r.URL.Path)
	}
}

// SpeaksOpenAI reports whether the current version is a language model, or one of sentence embeddings.
func (h *Handler) SpeaksOpenAI() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.versions) == 0 {
		return false
	}
	stages := h.versions[len(h.versions)-1].graph.Stages
	return len(stages) == 1 && stages[0].Signature.Context+stages[0].Signature.Embedding > 0
}

// Close rejects further requests, and releases the models. Let requests in flight end first, as [http.Server.Shutdown]
// does.
func (h *Handler) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.endpoint.Refuse("the model is no longer served")
	for _, v := range h.versions {
		v.close()
	}
	h.versions = nil
	h.retiring.Wait()
}

// A localStage is a model or a function that is loaded in this process.
type localStage struct {
	answer    endpoint.Local
	signature endpoint.Signature
	close     func()
}

// runners returns how many batches to run at once. A function may wait for I/O, so it gets more. A language model
// batches its streams itself.
func (l localStage) runners(cores int) int {
	if l.signature.Context > 0 {
		return predict.MaxBatch
	} else if l.signature.Output == "" {
		return 4 * cores
	}
	return cores
}

// load takes the name of a function or, for "", opens a model.
func load(life context.Context, name string, gpu bool, open func() (*gyre.Predictor, error)) (l localStage, err error) {
	if name != "" {
		f, err := functions.Find(name)
		return localStage{answer: endpoint.Local{BatchFunc: f.batchFunc(life)}, close: func() {}}, err
	}
	p, err := open()
	if err != nil {
		return l, err
	} else if l.close = p.Close; gpu {
		err = p.UseGPU()
	}
	if err == nil {
		l.answer.BatchFunc, l.signature, err = endpoint.Model(life, p)
		l.answer.StreamFunc = endpoint.Generator(p)
	}
	if err != nil {
		p.Close()
	}
	return l, err
}
