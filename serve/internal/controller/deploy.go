package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/modelzip"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/predict"
	"github.com/gyre/gyre/serve/internal/api"
	"github.com/gyre/gyre/serve/internal/endpoint"
)

// maxDeployments is the limit for each tenant.
const maxDeployments = 1000

func newVersionID() string { return "serve-" + strings.ToLower(rand.Text()[:8]) }

// deploy copies and checks the models, and returns once the new version is stored.
func (c *Controller) deploy(
	ctx context.Context, caller coordinator.View, r api.DeployRequest,
) (_ api.Status, err error) {
	v := &version{storedVersion: storedVersion{
		ID: newVersionID(), DeployedMs: time.Now().UnixMilli(), Program: r.Program,
		Platform: r.Platform,
		Models:   map[string]string{}, Signatures: map[string]endpoint.Signature{},
	}}
	if r.TenantID, err = caller.Owner(r.TenantID); err != nil {
		return api.Status{}, err
	} else if v.Spec, err = c.inherit(r.Deployment).Resolve(); err != nil {
		return api.Status{}, err
	}
	for _, s := range v.Spec.Stages {
		if err = c.checkStage(caller, s, r); err == nil && s.ModelPath != "" {
			v.Models[s.Name], err = c.importModel(ctx, caller, s.ModelPath, r)
		}
		if err != nil {
			return api.Status{}, err
		}
	}
	v.Key, v.Spec.PredictKey = endpoint.KeyOf(v.Spec.PredictKey), ""

	c.mu.Lock()
	defer c.mu.Unlock()
	d, err := c.findOrCreate(v.Spec)
	if err != nil {
		return api.Status{}, err
	}
	for _, name := range v.files() {
		if err := share(c.store.shared, c.store.own, name); err != nil {
			return api.Status{}, err
		}
	}
	changed := *d.record
	if changed.Latest, changed.Next, changed.Failure, v.Number = d.Latest+1, v, "", d.Latest+1; d.Active == nil {
		changed.Key = cmp.Or(v.Key, d.Key)
	}
	if err := c.store.save(&changed); err != nil {
		return api.Status{}, err
	} else if d.endpoint == nil {
		d = c.add(d.record)
	}
	c.retire(d.Next, nil)
	c.prepareAfter(v, d.Active)
	if *d.record = changed; d.Active == nil {
		d.serve()
	}
	c.publish()
	return c.describe(d), nil
}

// inherit fills in what a new version leaves unset, from the active version's stages of the same names.
func (c *Controller) inherit(spec api.Deployment) api.Deployment {
	_ = c.with(query{Name: spec.Name, Tenant: spec.TenantID}, func(d *deployment) error {
		if d.Tenant == spec.TenantID && d.Active != nil {
			spec = spec.Inherit(d.Active.Spec)
		}
		return nil
	})
	return spec
}

// findOrCreate returns the deployment that a version is for. A new one is not yet in the controller's list.
func (c *Controller) findOrCreate(spec api.Deployment) (*deployment, error) {
	own := 0
	for _, d := range c.deployments {
		if d.Tenant == spec.TenantID && d.Name == spec.Name {
			return d, nil
		} else if d.Tenant == spec.TenantID {
			own++
		}
	}
	if own >= maxDeployments {
		return nil, &endpoint.StatusError{
			Status:  http.StatusTooManyRequests,
			Message: fmt.Sprintf("there are %d deployments, which is the limit", own),
		}
	}
	return &deployment{record: &record{Format: storedFormat, Name: spec.Name, Tenant: spec.TenantID}}, nil
}

// checkStage fails if a stage cannot run, or if the caller may not run it.
func (c *Controller) checkStage(caller coordinator.View, s api.Stage, r api.DeployRequest) error {
	t, upload := c.head.Tenants[caller.Tenant], r.Uploads[s.ModelPath]
	forbid := func(format, value string) error {
		return &endpoint.StatusError{Status: http.StatusForbidden, Message: fmt.Sprintf(format, value)}
	}
	switch {
	case t.DeclaredOnly && (r.Program != "" || upload != ""):
		return caller.MayRun()
	case t.DeclaredOnly && s.Resources[resource.CPU] < 1 && s.Function != api.Average:
		return forbid("each replica of tenant %s must have a CPU", caller.Tenant)
	case s.ModelPath != "" && !strings.HasPrefix(s.ModelPath, api.JobScheme) && !t.MayName(s.ModelPath):
		return forbid("%q is not inside the folders that this tenant may name", s.ModelPath)
	case s.Function != "" && s.Function != api.Average && r.Program == "":
		return fault.Inputf("the function %.100q is not built in%s; deploy it from the Go program that registers it",
			s.Function, suggest.Hint(s.Function, []string{api.Average}))
	}
	for _, name := range []string{upload, r.Program} {
		if name != "" && !c.store.shared.Use(name) {
			return fault.Inputf("the file %.100q has not been uploaded", name)
		}
	}
	return nil
}

// importModel copies a model to the head's file store, and checks that it loads. The original may then change or go.
func (c *Controller) importModel(
	ctx context.Context, caller coordinator.View, path string, r api.DeployRequest,
) (name string, err error) {
	allow := c.baseRule(caller, path)
	if name = r.Uploads[path]; name == "" {
		pack := func(w io.Writer) error { return modelzip.Pack(ctx, w, path, allow) }
		if id, isJob := strings.CutPrefix(path, api.JobScheme); isJob {
			id, latest := strings.CutSuffix(id, api.LatestSuffix)
			if pack, err = caller.PackCheckpoint(ctx, id, latest); err != nil {
				return "", err
			}
		}
		from, to := io.Pipe()
		var packing sync.WaitGroup
		packing.Go(func() { _ = to.CloseWithError(pack(to)) })
		name, err = c.store.shared.Add(from)
		_ = from.Close()
		if packing.Wait(); err != nil {
			return "", fmt.Errorf("on the head: %w", err)
		}
	}
	store := c.store.shared
	err = modelzip.Try(ctx, store.Path(name), string(store), path, allow, func(p *predict.Predictor) (err error) {
		if r.Program == "" { // a user's program may have transforms that the head lacks
			_, err = p.Fields()
		}
		return err
	})
	if r.Program != "" && errors.Is(err, trainer.ErrUnregistered) { // the replicas run the program that has it
		return name, nil
	}
	return name, err
}

// baseRule holds the base of the adapter at a path to the folders that the caller may name.
func (c *Controller) baseRule(caller coordinator.View, path string) modelzip.BaseRule {
	return func(base string) error {
		if c.head.Tenants[caller.Tenant].MayName(base) {
			return nil
		}
		return &endpoint.StatusError{Status: http.StatusForbidden, Message: fmt.Sprintf(
			"%q is an adapter for %.200q, which is not inside the folders that this tenant may name", path, base)}
	}
}
