package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/retry"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/modelzip"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/serve/internal/api"
)

const routes = "/api/v1/ray/serve/"

// A Client manages a cluster's deployments. Several goroutines may use it at once.
type Client struct {
	// Head is the connection, from [jobs.Connect].
	Head *jobs.Client
	// TenantID says whose deployment a name means, for the cluster's own token, when several tenants have that name.
	TenantID string
}

func call[Reply any](ctx context.Context, c Client, method, path string, body []byte) (reply Reply, err error) {
	var content *io.SectionReader
	if body != nil {
		content = io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body)))
	}
	if c.TenantID != "" {
		path += "?tenant_id=" + url.QueryEscape(c.TenantID)
	}
	text, err := c.Head.Call(ctx, method, path, "application/json", content)
	if refused, ok := errors.AsType[*jobs.Error](err); ok {
		var body struct{ Error string }
		if json.Unmarshal([]byte(refused.Message), &body) == nil && body.Error != "" {
			refused.Message = body.Error
		}
	}
	if err != nil {
		return reply, err
	}
	return reply, json.Unmarshal(text, &reply)
}

func named[Reply any](
	ctx context.Context, c Client, method, prefix, name, suffix string, body []byte,
) (reply Reply, _ error) {
	if err := api.CheckName("the name", name); err != nil {
		return reply, err
	}
	return call[Reply](ctx, c, method, prefix+name+suffix, body)
}

// Deploy starts a deployment, or a new version of one, and returns once the head has stored it. [Client.Wait] waits for
// it.
//
// A model that is on this machine is uploaded; any other path is the head's. A pipeline's functions, and a model's Go
// transforms, run in this very program, which is then uploaded too and must call gyre.Main first.
func (c Client) Deploy(ctx context.Context, d Deployment) (_ Status, err error) {
	if d.TenantID == "" {
		d.TenantID = c.TenantID
	}
	if _, err := d.Resolve(); err != nil {
		return Status{}, err
	} else if d.Stages = slices.Clone(d.Stages); d.ModelPath != "" {
		d.ModelPath, d.Stages = "", []Stage{{Name: api.SingleStage, ModelPath: d.ModelPath}}
	}
	request := api.DeployRequest{Deployment: d, Uploads: map[string]string{}}
	needsProgram := false
	for i := range request.Stages {
		s := &request.Stages[i]
		if s.Function != "" && s.Function != Average {
			_, err = functions.Find(s.Function)
			needsProgram = true
		} else if _, absent := os.Stat(s.ModelPath); absent == nil {
			s.ModelPath, _ = filepath.Abs(s.ModelPath)
			err = c.uploadModel(ctx, s.ModelPath, request.Uploads)
		}
		if needsProgram = needsProgram || needsOwnCode(ctx, s.ModelPath); err != nil {
			return Status{}, err
		}
	}
	if needsProgram {
		if request.Program, err = c.uploadSelf(ctx); err != nil {
			return Status{}, fmt.Errorf("sending this program to the cluster: %w", err)
		}
		request.Platform = protocol.Platform
	}
	body, _ := json.Marshal(request) // its numbers are finite
	return call[Status](ctx, c, http.MethodPost, routes+"deploy", body)
}

// needsOwnCode reports whether a model has Go transforms, or a network that its checkpoint could not store.
func needsOwnCode(ctx context.Context, path string) bool {
	var description, inference struct {
		Schema  struct{ Transforms []string }
		Problem string
	}
	if path == "" || strings.HasPrefix(path, api.JobScheme) {
		return false
	} else if stored, err := checkpoint.Skim(ctx, path); err == nil {
		_ = json.Unmarshal(stored.Description, &description)
		_ = json.Unmarshal(stored.Inference, &inference)
	}
	return len(description.Schema.Transforms)+len(inference.Schema.Transforms) > 0 || inference.Problem != ""
}

func (c Client) uploadModel(ctx context.Context, path string, uploads map[string]string) error {
	file, err := os.CreateTemp("", "gyre-model")
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_ = os.Remove(file.Name())
	if err := modelzip.Pack(ctx, file, path, modelzip.AnyBase); err != nil {
		return err
	}
	name, err := c.upload(ctx, file)
	if refused, ok := errors.AsType[*jobs.Error](err); ok && refused.StatusCode == http.StatusForbidden {
		return nil // a tenant that may not upload may still name a path of its own
	}
	uploads[path] = name
	return err
}

func (c Client) uploadSelf(ctx context.Context) (string, error) {
	path, err := filestore.Self()
	if err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return c.upload(ctx, file)
}

func (c Client) upload(ctx context.Context, file *os.File) (string, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	// An empty request checks the permission first, so that a large upload is not wasted.
	if _, err := c.Head.Call(ctx, http.MethodPost, routes+"files", "", nil); err != nil {
		return "", err
	}
	text, err := c.Head.Call(ctx, http.MethodPost, routes+"files", "application/octet-stream",
		io.NewSectionReader(file, 0, info.Size()))
	var reply struct{ File string }
	if err == nil {
		err = json.Unmarshal(text, &reply)
	}
	return reply.File, err
}

// Wait returns once a deployment's latest version is serving and has its replicas, or as many as fit on the cluster. It
// fails if that version fails. If notify is not nil, it is called with each new reason for waiting.
func (c Client) Wait(ctx context.Context, name string, notify func(string)) (Status, error) {
	polls := retry.Policy{First: time.Millisecond, Max: 100 * time.Millisecond}.Backoff()
	for said := ""; ; polls.Wait(ctx) {
		s, err := c.Status(ctx, name)
		switch {
		case err != nil || s.State == "RUNNING":
			return s, err
		case s.State != "DEPLOYING":
			return s, errors.New(s.Message)
		case s.Message != said && s.Message != "" && notify != nil:
			notify(s.Message)
		}
		said = s.Message
	}
}

// Scale changes the number of replicas of one stage or, for "", of all. What it leaves unset stays, and Resources
// cannot change.
func (c Client) Scale(ctx context.Context, name, stage string, to Scaling) (Status, error) {
	body, err := json.Marshal(api.ScaleRequest{Stage: stage, Scaling: to})
	if err != nil {
		return Status{}, fault.Input(err)
	}
	return named[Status](ctx, c, http.MethodPost, routes, name, "/scale", body)
}

// Rollback starts a rolling update to the version before the one that answers, and returns once the head has stored
// that. [Client.Wait] waits for it. If a new version is still being rolled out, Rollback cancels that one instead.
func (c Client) Rollback(ctx context.Context, name string) (Status, error) {
	return named[Status](ctx, c, http.MethodPost, routes, name, "/rollback", nil)
}

// Status describes a deployment.
func (c Client) Status(ctx context.Context, name string) (Status, error) {
	return named[Status](ctx, c, http.MethodGet, routes, name, "", nil)
}

// List describes the deployments that the token may see, sorted by name.
func (c Client) List(ctx context.Context) ([]Status, error) {
	reply, err := call[struct{ Deployments []Status }](ctx, c, http.MethodGet, routes+"deployments", nil)
	return reply.Deployments, err
}

// Delete removes a deployment. Requests in flight are still answered.
func (c Client) Delete(ctx context.Context, name string) error {
	_, err := named[struct{}](ctx, c, http.MethodDelete, routes, name, "", nil)
	return err
}

// Predict sends rows to a deployment on a cluster, as JSON. For a model, Out is a [Prediction].
func Predict[Out, In any](ctx context.Context, c Client, name string, rows []In) ([]Out, error) {
	body, err := json.Marshal(struct {
		Instances []In `json:"instances"`
	}{append([]In{}, rows...)})
	if err != nil {
		return nil, fault.Input(err)
	}
	reply, err := named[struct{ Predictions []Out }](ctx, c, http.MethodPost, api.RoutePrefix, name, "/predict", body)
	return reply.Predictions, err
}
