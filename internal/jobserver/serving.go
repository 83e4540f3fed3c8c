package jobserver

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
)

// serving is the head's deployments.
type serving struct{}

func (s *server) startServing() {}

func (serving) routes() map[string]func(call) error { return nil }

// predicts answers a request to a deployment, which has guards of its own, and reports whether it was one.
func (s *server) predicts(http.ResponseWriter, *http.Request) bool { return false }

// collectors have the metrics of the deployments that a tenant may see.
func (serving) collectors(string) []prometheus.Collector { return nil }
