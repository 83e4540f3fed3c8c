package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/proto"
)

// MayRun returns an error for a tenant that may run only declared jobs.
func (v View) MayRun() error {
	if v.s.cfg.Tenants[v.Tenant].DeclaredOnly {
		return status.Errorf(codes.PermissionDenied,
			"tenant %s may run no command or program, only the declared jobs of POST /api/v1/ray/training", v.Tenant)
	}
	return nil
}

// Owner returns the tenant that a new job belongs to, given the one that it asks for, which may be "".
func (v View) Owner(asked string) (string, error) {
	if v.Tenant != "" && asked != "" && asked != v.Tenant {
		return "", status.Errorf(codes.PermissionDenied,
			"the token is that of tenant %s, so the tenant_id cannot be %q", v.Tenant, asked)
	}
	return cmp.Or(v.Tenant, asked), nil
}

// Submit adds a job, and returns once it is stored. It keeps the spec.
func (v View) Submit(ctx context.Context, spec *proto.JobSpec) (err error) {
	if spec.Tenant, err = v.Owner(spec.GetTenant()); err != nil {
		return err
	}
	if err := v.MayRun(); err != nil {
		return err
	}
	if folder := spec.GetParent().GetFolder(); folder != "" && !filepath.IsLocal(folder) {
		return status.Errorf(codes.InvalidArgument, "%q is not inside a working directory", folder)
	}
	if err := v.s.try(func(c *core.Core) error { return c.Resolve(v.Tenant, spec) }); err != nil {
		return err
	}
	if err := v.s.validate(spec); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	diskFull := v.s.dir.CheckSpace(0)
	if err := v.s.try(func(c *core.Core) error { return c.Submit(spec, diskFull) }); err != nil {
		return err
	}
	return v.s.sync(ctx)
}

var jobID = regexp.MustCompile(`^\w[\w.:@+=-]*$`)

const maxIDBytes = 200

// validate checks a new job, and normalizes the names of its resources.
func (s *Server) validate(spec *proto.JobSpec) (err error) {
	switch least, most := spec.GetMinWorkers(), spec.GetWorkers(); {
	case !jobID.MatchString(spec.GetId()) || len(spec.GetId()) > maxIDBytes:
		return fmt.Errorf(
			"%.300q cannot be a job's id; use up to %d of the letters A to Z, digits and _, and after the first "+
				"also the marks .:@+=-", spec.GetId(), maxIDBytes)
	case least < 1 || least > most || most > rules.MaxWorkers:
		return fmt.Errorf("a job has 1 to %d workers, not %d to %d", rules.MaxWorkers, least, most)
	case spec.GetPriority() > rules.MaxPriority || spec.GetPriority() < -rules.MaxPriority || spec.GetTimeLimitMs() < 0:
		return fmt.Errorf(
			"a job's priority is from -%d to %[1]d, and its time limit is not negative",
			rules.MaxPriority,
		)
	case spec.GetSeed() != "" && (!s.persistent() || spec.GetStoragePath() != ""):
		return errors.New("only a folder of the head's own can be seeded")
	case spec.GetCommand() != nil && (!s.persistent() || spec.GetStoragePath() != ""):
		return errors.New("a command needs a standing head, and keeps its checkpoints there")
	}
	for _, name := range core.Files(spec) {
		if !s.cfg.Files.Use(name) {
			return fmt.Errorf("the file %q has not been uploaded", name)
		}
	}
	spec.Resources, err = resource.Clean(spec.GetResources())
	return cmp.Or(err, tenant.CheckName("tenant_id", spec.GetTenant()),
		tenant.CheckName("namespace", spec.GetNamespace()), s.checkSecrets(spec))
}
