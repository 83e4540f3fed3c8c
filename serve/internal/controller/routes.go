package controller

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/yamlfile"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/serve/internal/api"
	"github.com/gyre/gyre/serve/internal/endpoint"
)

// Routes implements [route.Service]. docs/openapi.yaml describes them.
func (c *Controller) Routes() map[string]route.Handler {
	return map[string]route.Handler{
		"POST /api/v1/ray/serve/deploy":          jsonHandler(c.handleDeploy),
		"POST /api/v1/ray/serve/files":           jsonHandler(c.handleUpload),
		"GET /api/v1/ray/serve/deployments":      jsonHandler(c.handleList),
		"GET /api/v1/ray/serve/{name}":           jsonHandler(c.handleStatus),
		"POST /api/v1/ray/serve/{name}/scale":    jsonHandler(c.handleScale),
		"POST /api/v1/ray/serve/{name}/rollback": jsonHandler(c.handleRollback),
		"DELETE /api/v1/ray/serve/{name}":        jsonHandler(c.handleDelete),
		"GET /api/serve/applications/{$}":        c.handleApplications,
	}
}

func jsonHandler[T any](handle func(route.Call) (T, error)) route.Handler {
	return func(call route.Call) error {
		value, err := handle(call)
		if failure, ok := errors.AsType[*endpoint.StatusError](err); ok {
			return route.Errorf(failure.Status, "%w", err)
		} else if err != nil {
			return err
		}
		return route.Reply(call, value)
	}
}

func queryOf(call route.Call) query {
	return query{Name: call.PathValue("name"), Caller: call.Tenant, Tenant: call.URL.Query().Get("tenant_id")}
}

func readBody[T any](call route.Call) (value T, _ error) {
	text, err := call.JSONObject()
	if err != nil {
		return value, err
	}
	err = yamlfile.Decode(text, &value)
	return value, fault.Input(err)
}

func (c *Controller) handleDeploy(call route.Call) (api.Status, error) {
	request, err := readBody[api.DeployRequest](call)
	if err != nil {
		return api.Status{}, err
	}
	call.Audit.Target, call.Audit.TargetTenant = request.Name, request.TenantID
	status, err := c.deploy(call.Context(), call.View, request)
	// Copying a large model may have used up the server's write timeout.
	_ = http.NewResponseController(call.Writer).SetWriteDeadline(time.Now().Add(time.Minute))
	return status, err
}

func (c *Controller) handleUpload(call route.Call) (map[string]string, error) {
	file := ""
	content, err := call.LimitedBody(filestore.MaxBytes)
	if err = cmp.Or(call.MayRun(), err); err == nil && call.ContentLength != 0 {
		file, err = c.head.Files.Add(content)
	}
	return map[string]string{"file": file}, err
}

func (c *Controller) handleList(call route.Call) (map[string][]api.Status, error) {
	return map[string][]api.Status{"deployments": c.list(cmp.Or(call.Tenant, queryOf(call).Tenant))}, nil
}

func (c *Controller) handleStatus(call route.Call) (api.Status, error) {
	return c.status(queryOf(call))
}

func (c *Controller) handleScale(call route.Call) (api.Status, error) {
	r, err := readBody[api.ScaleRequest](call)
	if err != nil {
		return api.Status{}, err
	} else if reflect.ValueOf(r.Scaling).IsZero() {
		return api.Status{}, fault.Inputf(
			"give num_replicas of 1 or more; or, to scale to zero when idle, min_replicas 0 and max_replicas")
	}
	return c.scale(queryOf(call), r.Stage, r.Scaling)
}

func (c *Controller) handleRollback(call route.Call) (api.Status, error) {
	return c.rollBack(queryOf(call))
}

func (c *Controller) handleDelete(call route.Call) (map[string]bool, error) {
	return map[string]bool{"deleted": true}, c.delete(queryOf(call))
}

// Intercept implements [route.Service]. It answers replicas' connections, health probes and prediction requests.
func (c *Controller) Intercept(w http.ResponseWriter, r *http.Request) bool {
	// A replica starts TLS inside its connection, and a health probe has no token, so both may use plain HTTP.
	if id, isLink := strings.CutPrefix(r.URL.Path, endpoint.LinkPath); isLink {
		c.link(w, r, id)
		return true
	} else if answer := endpoint.ServerRoute(r); answer != nil {
		endpoint.Reply(w, answer, nil)
		return true
	}
	var name, path string
	if rest, found := strings.CutPrefix(r.URL.Path, api.RoutePrefix); found {
		name, _, _ = strings.Cut(rest, "/")
		path = rest[len(name):]
	} else if name, path = endpoint.ModelOf(r.URL.Path), r.URL.Path; name == "" {
		return false
	}
	if c.head.Web().Refuses(w, r) {
		return true
	}
	if t, err := c.authorize(r, name); err != nil {
		if r.ContentLength != 0 { // or the server would first wait for the rest of the body
			w.Header().Set("Connection", "close")
		}
		endpoint.Fail(w, path, err)
	} else {
		t.Route(w, r, path)
	}
	return true
}

// authorize returns the deployment that a prediction request may use, by its predict key or by a token of the head.
func (c *Controller) authorize(r *http.Request, name string) (target, error) {
	asked := ""
	if r.URL.RawQuery != "" {
		asked = r.URL.Query().Get("tenant_id")
	}
	for _, t := range c.targetsNamed(name) {
		if t.Key != "" && (asked == "" || asked == t.Tenant) && t.Key == endpoint.RequestKey(r) {
			return t, nil
		}
	}
	tenant, err := c.authenticate(r)
	if refused, ok := errors.AsType[route.Error](err); ok && refused.Status == http.StatusTooManyRequests {
		return target{}, &endpoint.StatusError{Status: http.StatusServiceUnavailable, Message: err.Error()}
	} else if err != nil {
		return target{}, &endpoint.StatusError{
			Status: cmp.Or(refused.Status, http.StatusBadRequest), Message: err.Error(),
		}
	}
	return c.find(query{Name: name, Caller: tenant, Tenant: asked})
}
