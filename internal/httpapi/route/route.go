// Package route has what the handlers on a head's HTTP port share: the authenticated request, limits on its body, JSON
// responses and errors. Its [Service] is the seam through which another package, such as serve, mounts routes there.
package route

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/audit"
	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/protocol"
)

// A Service is a set of routes that another package mounts on a head's port.
type Service interface {
	// Routes returns handlers by their [http.ServeMux] patterns. The head calls them only with a valid token.
	Routes() map[string]Handler
	// Intercept sees each request before the head checks TLS or the token, and reports whether it answered it.
	Intercept(w http.ResponseWriter, r *http.Request) bool
	// Collectors returns the metrics that a tenant may see. The cluster's own token is the tenant "".
	Collectors(tenant string) []prometheus.Collector
}

// A Mount starts a service on a head. The service runs until the head stops.
type Mount func(*head.Head, Authenticator) Service

// An Authenticator applies the head's checks to a request, and returns the tenant of its token.
type Authenticator func(*http.Request) (tenant string, err error)

// A Handler answers a call. If it returns an error, it must not have written a response.
type Handler func(Call) error

// A Call is an authenticated request, with the caller's view of the cluster.
type Call struct {
	coordinator.View
	*http.Request
	Writer http.ResponseWriter
	// Audit is what the audit log will say of the call. A handler adds what only the body tells it.
	Audit *audit.Entry
}

// JobID returns the {id} of the route's pattern.
func (c Call) JobID() string { return c.PathValue("id") }

// An Error is an error with an HTTP status.
type Error struct {
	Status int
	error
}

// Errorf returns an [Error].
func Errorf(code int, format string, args ...any) error {
	return Error{code, fmt.Errorf(format, args...)}
}

var statusOfCode = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.NotFound: http.StatusNotFound,
	codes.PermissionDenied:  http.StatusForbidden,
	codes.ResourceExhausted: http.StatusTooManyRequests, codes.Unavailable: http.StatusServiceUnavailable,
}

// StatusOf returns the HTTP status for an error.
func StatusOf(err error) int {
	code, known := statusOfCode[status.Code(err)]
	switch given, ok := errors.AsType[Error](err); {
	case ok:
		code = given.Status
	case known:
	case errors.Is(err, protocol.ErrFull):
		code = http.StatusTooManyRequests
	case errors.Is(err, fault.ErrInput):
		code = http.StatusBadRequest
	default:
		code = http.StatusInternalServerError
	}
	return code
}

// WriteError responds in plain text, because KubeRay would parse any JSON as a job.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	code := StatusOf(err)
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if r.ContentLength != 0 { // or the server would first wait for the rest of the body
		w.Header().Set("Connection", "close")
	}
	http.Error(w, protocol.Plain(err).Error(), code)
}

// Reply responds with a value as JSON.
func Reply[T any](c Call, value T) error {
	body, err := json.Marshal(value)
	if err == nil {
		c.Writer.Header().Set("Content-Type", "application/json")
		_, _ = c.Stream().Write(append(body, '\n'))
	}
	return err
}
