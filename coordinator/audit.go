package coordinator

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/internal/cluster/audit"
	"github.com/gyre/gyre/proto"
)

// auditedMethods has the audit log's action for each gRPC method that changes something.
var auditedMethods = map[string]string{
	proto.Control_Submit_FullMethodName:   "job.submit",
	proto.Control_StopJob_FullMethodName:  "job.stop",
	proto.Control_Drain_FullMethodName:    "node.drain",
	proto.Control_Shutdown_FullMethodName: "cluster.shutdown",
}

// auditedHeader marks a call that the head makes to itself. Its value is random, so no other caller can set it.
const auditedHeader = "gyre-audited"

// Audit adds a call that has ended to the audit log. If it cannot, the head's own log gets the entry.
func (s *Server) Audit(e audit.Entry) {
	if err := s.auditLog.Append(time.Now(), e); err != nil {
		s.cfg.Log.Error("cannot write to the audit log", "entry", e, "error", err)
	}
}

// Audited returns a context for the gRPC calls that the head makes to itself for an HTTP request. They stay out of the
// audit log, which has that request under its real caller.
func (s *Server) Audited(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, auditedHeader, s.auditedMark)
}

// auditCall adds a gRPC call to the audit log, if its method belongs there, and returns its error.
func (s *Server) auditCall(ctx context.Context, e audit.Entry, err error) error {
	method, _ := grpc.Method(ctx)
	if e.Action = auditedMethods[method]; e.Action == "" ||
		slices.Contains(metadata.ValueFromIncomingContext(ctx, auditedHeader), s.auditedMark) {
		return err
	}
	caller, _ := peer.FromContext(ctx)
	e.Tenant, e.From, e.Via, e.Outcome = s.view(ctx).Tenant, caller.Addr.String(), "grpc", audit.OK
	if status.Code(err) == codes.PermissionDenied {
		e.Outcome = audit.Denied
	} else if err != nil {
		e.Outcome = audit.Failed
	}
	s.Audit(e)
	return err
}
