package httpapi

import (
	"cmp"
	"net/http"

	"github.com/gyre/gyre/internal/cluster/audit"
	"github.com/gyre/gyre/internal/httpapi/route"
)

// auditedRoutes has the audit log's action for each route that changes something.
var auditedRoutes = map[string]string{
	"POST /api/jobs/{$}":                     "job.submit",
	"POST /api/v1/ray/training":              "job.submit",
	"POST /api/jobs/{id}/stop":               "job.stop",
	"POST /api/v1/ray/training/{id}/cancel":  "job.stop",
	"DELETE /api/jobs/{id}":                  "job.delete",
	"PUT /api/v1/ray/secrets/{name}":         "secret.set",
	"DELETE /api/v1/ray/secrets/{name}":      "secret.delete",
	"POST /api/v1/ray/cluster/tokens/reload": "tokens.reload",
	"POST /api/v1/ray/serve/deploy":          "deployment.deploy",
	"POST /api/v1/ray/serve/{name}/scale":    "deployment.scale",
	"POST /api/v1/ray/serve/{name}/rollback": "deployment.rollback",
	"DELETE /api/v1/ray/serve/{name}":        "deployment.delete",
}

// audited returns a handler that adds its calls to the audit log. The inner handler may change the call's entry. One
// with no action is left out.
func (s *server) audited(action string, handle route.Handler) route.Handler {
	return func(c route.Call) error {
		c.Audit = &audit.Entry{
			Tenant: c.Tenant, From: c.RemoteAddr, Via: "http", Action: action,
			Target: cmp.Or(c.JobID(), c.PathValue("name")), TargetTenant: askedTenant(c),
		}
		err := handle(c)
		if c.Audit.Action != "" {
			c.Audit.Outcome = cmp.Or(c.Audit.Outcome, outcomeOf(err))
			s.Audit(*c.Audit)
		}
		return err
	}
}

func outcomeOf(err error) audit.Outcome {
	switch {
	case err == nil:
		return audit.OK
	case route.StatusOf(err) == http.StatusForbidden:
		return audit.Denied
	}
	return audit.Failed
}
