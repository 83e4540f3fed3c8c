// Package httpapi serves a head's HTTP port: Ray's Jobs and State APIs, the gRPC calls of `ray status`, Gyre's REST
// API, metrics and the dashboard. It authenticates every request. Model serving is mounted beside these as a
// [route.Service].
package httpapi

import (
	"context"
	"maps"
	"net/http"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/internal/observe/dashboard"
)

// rayVersion is the release of Ray whose interface this is. Its clients ask before they use a newer feature.
const rayVersion = "2.54.0"

// A server answers for one head.
type server struct {
	*head.Head
	packages packages
	service  route.Service
	requests atomic.Int64 // in flight
}

// routes returns the handler of each pattern. docs/openapi.yaml describes them all.
func (s *server) routes() map[string]route.Handler {
	return map[string]route.Handler{
		"GET /api/version":     version,
		"GET /api/ray/version": version,

		"GET /api/packages/gcs/{name}": s.hasPackage,
		"PUT /api/packages/gcs/{name}": s.putPackage,

		"POST /api/jobs/{$}":           s.submit,
		"GET /api/jobs/{$}":            listJobs,
		"GET /api/jobs/{id}":           getJob,
		"DELETE /api/jobs/{id}":        deleteJob,
		"POST /api/jobs/{id}/stop":     stopJob,
		"GET /api/jobs/{id}/logs":      getLog,
		"GET /api/jobs/{id}/logs/tail": tailLog,

		"GET /api/v0/nodes": listNodeRows,
		"GET /api/v0/jobs":  listJobRows,

		"GET /api/cluster_status": s.getRayStatus,

		"POST /api/v1/ray/training":                s.train,
		"GET /api/v1/ray/training/{id}":            getTraining,
		"POST /api/v1/ray/training/{id}/cancel":    stopJob,
		"GET /api/v1/ray/training/{id}/checkpoint": getCheckpoint,
		"GET /api/v1/ray/training/{id}/reports":    getReports,
		"GET /api/v1/ray/cluster/status":           s.clusterStatus,
		"GET /api/v1/ray/cluster/resources":        s.clusterResources,

		"GET /api/v1/ray/training/{id}/outputs":             getOutputs,
		"POST /api/v1/ray/training/{id}/outputs/fetched":    confirmDownload(coordinator.View.OutputsFetched),
		"POST /api/v1/ray/training/{id}/checkpoint/fetched": confirmDownload(coordinator.View.CheckpointFetched),

		"POST /api/v1/ray/cluster/tokens/reload": s.reloadTokens,

		"GET /api/v1/ray/secrets":           listSecrets,
		"PUT /api/v1/ray/secrets/{name}":    setSecret,
		"DELETE /api/v1/ray/secrets/{name}": deleteSecret,

		"GET /metrics":            s.metrics,
		"GET /debug/pprof/{name}": getProfile,
	}
}

type viewKey struct{}

// With returns the value for [head.Config.Routes]: this package's routes, and those of a service.
func With(mount route.Mount) func(*head.Head) http.Handler {
	return func(h *head.Head) http.Handler { return newHandler(h, mount) }
}

func newHandler(h *head.Head, mount route.Mount) http.Handler {
	s, mux := &server{Head: h, packages: newPackages(h)}, http.NewServeMux()
	s.service = mount(h, s.authenticate)
	routes := s.routes()
	maps.Copy(routes, s.dashboardRoutes())
	maps.Copy(routes, s.service.Routes())
	for pattern, handle := range routes {
		handle = s.audited(auditedRoutes[pattern], handle)
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c := route.Call{View: r.Context().Value(viewKey{}).(coordinator.View), Request: r, Writer: w}
			if err := handle(c); status.Code(err) == codes.NotFound && c.JobID() != "" {
				route.WriteError(w, r, route.Errorf(http.StatusNotFound, "Job %.300s does not exist", c.JobID()))
			} else if err != nil {
				route.WriteError(w, r, err)
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		defer s.requests.Add(-1)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if isGRPC(r) {
			s.serveGRPC(w, r)
			return
		}
		if s.service.Intercept(w, r) || s.Web().Refuses(w, r) {
			return
		}
		if s.Authority != nil && r.Method == http.MethodGet && r.URL.Path == "/"+auth.AuthorityFile {
			// for an image with no shell
			http.ServeFile(w, r, s.Authority.File)
			return
		}
		if dashboard.ServePage(w, r) {
			return
		} else if tenant, err := s.authenticate(r); err != nil {
			route.WriteError(w, r, err)
		} else {
			mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), viewKey{}, s.View(tenant))))
		}
	})
}

func version(c route.Call) error {
	return route.Reply(c, map[string]string{
		"version": "4", "ray_version": rayVersion, "ray_commit": "", "server": protocol.ServerName,
	})
}
