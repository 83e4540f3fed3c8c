package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/internal/cluster/secret"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/proto"
)

// hubToken is the one secret that a tenant with only declared jobs may have. Other variables, such as LD_PRELOAD or
// HF_ENDPOINT, would let it run a program or take a node's credentials.
const hubToken = "HF_TOKEN"

// Secrets describes a tenant's secrets or, for "", all that the view has.
func (v View) Secrets(asked string) ([]secret.Info, error) {
	owner, err := v.Owner(asked)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(v.s.secrets.List(), func(i secret.Info) bool {
		return owner != "" && i.Tenant != owner
	}), nil
}

// SetSecret adds or replaces a secret of the tenant that [View.Owner] gives, and returns once it is stored.
func (v View) SetSecret(asked, name, value string) error {
	owner, err := v.Owner(asked)
	if err != nil {
		return err
	}
	if err := cmp.Or(tenant.CheckName("tenant_id", owner), v.s.mayHaveSecret(owner, name)); err != nil {
		return inputOrDiskError(err)
	}
	return inputOrDiskError(v.s.secrets.Set(owner, name, value))
}

// DeleteSecret removes a secret. The workers that have its value keep it.
func (v View) DeleteSecret(asked, name string) error {
	owner, err := v.Owner(asked)
	if err != nil {
		return err
	}
	if err = v.s.secrets.Delete(owner, name); errors.Is(err, secret.ErrUnknown) {
		return status.Error(codes.NotFound, err.Error())
	}
	return inputOrDiskError(err)
}

func (s *Server) mayHaveSecret(owner, name string) error {
	if s.cfg.Tenants[owner].DeclaredOnly && name != hubToken {
		return status.Errorf(codes.PermissionDenied,
			"tenant %s may run only declared jobs, so its only secret is %s", owner, hubToken)
	}
	return nil
}

// checkSecrets refuses a new job that could not be given its secrets, and sorts their names.
func (s *Server) checkSecrets(spec *proto.JobSpec) error {
	spec.Secrets = slices.Compact(slices.Sorted(slices.Values(spec.GetSecrets())))
	if len(spec.GetSecrets()) > secret.MaxPerJob {
		return fmt.Errorf("the job names %d secrets; the limit is %d", len(spec.GetSecrets()), secret.MaxPerJob)
	}
	for _, name := range spec.GetSecrets() {
		if err := s.mayHaveSecret(spec.GetTenant(), name); err != nil {
			return errors.New(status.Convert(err).Message())
		}
	}
	_, err := s.secrets.Values(spec.GetTenant(), spec.GetSecrets())
	return err
}
