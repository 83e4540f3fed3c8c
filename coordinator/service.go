package coordinator

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/cluster/audit"
	"github.com/gyre/gyre/proto"
)

// service implements the gRPC service, and keeps its methods out of Server's API.
type service struct {
	proto.UnimplementedControlServer
	*Server
}

// tenantMethods are the methods that a tenant's token may call. Those that are true are part of running a program.
var tenantMethods = map[string]bool{
	proto.Control_Status_FullMethodName:  false,
	proto.Control_Follow_FullMethodName:  false,
	proto.Control_StopJob_FullMethodName: false,
	proto.Control_Fetch_FullMethodName:   false,
	proto.Control_Copied_FullMethodName:  false,
	proto.Control_Submit_FullMethodName:  true,
	proto.Control_Attend_FullMethodName:  true,
	proto.Control_Sees_FullMethodName:    true,
	proto.Control_Has_FullMethodName:     true,
	proto.Control_Upload_FullMethodName:  true,
}

// view returns the view that a call's token has.
func (s *Server) view(ctx context.Context) View {
	tenant, _ := s.holder(ctx) // authorize has refused a revoked token
	return s.View(tenant)
}

// holder returns the tenant whose token a call has, and whether that token has been revoked.
func (s *Server) holder(ctx context.Context) (tenant string, revoked bool) {
	caller, _ := peer.FromContext(ctx)
	state := caller.AuthInfo.(credentials.TLSInfo).State
	tenant, ok := s.cfg.Keys.Holder(&state) // a caller that names no tenant has proved the cluster's token
	return tenant, tenant != "" && !ok
}

func (s *Server) authorize(ctx context.Context, method string) error {
	tenant, revoked := s.holder(ctx)
	if revoked {
		return status.Errorf(codes.PermissionDenied, "this token of tenant %s has been revoked", tenant)
	} else if err := s.View(tenant).mayCall(method); err != nil {
		return s.auditCall(ctx, audit.Entry{}, err)
	}
	return nil
}

func (v View) mayCall(method string) error {
	switch runs, listed := tenantMethods[method]; {
	case v.Tenant != "" && !listed:
		return status.Errorf(codes.PermissionDenied, "that takes the cluster's token, and this is tenant %s's",
			v.Tenant)
	case runs:
		return v.MayRun()
	}
	return nil
}

func (s service) Status(ctx context.Context, _ *proto.Empty) (*proto.ClusterStatus, error) {
	return s.view(ctx).Status(), nil
}

func (s service) Drain(ctx context.Context, name *proto.Name) (*proto.Empty, error) {
	id, err := ask(s.Server, func(c *core.Core) (string, error) { return c.NodeToDrain(name.GetName()) })
	if err == nil {
		err = s.Dismiss(ctx, id)
	}
	return new(proto.Empty), s.auditCall(ctx, audit.Entry{Target: name.GetName()}, err)
}

func (s service) Shutdown(ctx context.Context, _ *proto.Empty) (*proto.Empty, error) {
	return new(proto.Empty), s.auditCall(ctx, audit.Entry{}, s.Server.Shutdown(context.WithoutCancel(ctx)))
}
