package auth_test

import (
	"bytes"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/internal/auth"
)

func TestKeysDifferByTokenAndPurpose(t *testing.T) {
	a, b := auth.NewToken(), auth.NewToken()
	key := auth.Key(a, "gossip")
	if len(key) != 32 || !bytes.Equal(key, auth.Key(a, "gossip")) {
		t.Errorf("key %x is not 32 repeatable bytes", key)
	}
	if bytes.Equal(key, auth.Key(b, "gossip")) || bytes.Equal(key, auth.Key(a, "grpc")) {
		t.Error("two tokens or two purposes share a key")
	}
}

func TestEveryCallMustProveTheToken(t *testing.T) {
	bare := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()}
	for _, c := range []struct {
		name, token string
		dial        []grpc.DialOption
		want        codes.Code
	}{
		{"right", "secret", auth.DialOptions("secret"), codes.OK},
		{"wrong", "secret", auth.DialOptions("other"), codes.Unauthenticated},
		{"missing", "secret", bare, codes.Unauthenticated},
		{"empty", "", auth.DialOptions(""), codes.Unauthenticated},
	} {
		t.Run(c.name, func(t *testing.T) {
			lis, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			server := grpc.NewServer(auth.ServerOptions(c.token)...)
			grpc_health_v1.RegisterHealthServer(server, health.NewServer())
			go func() { _ = server.Serve(lis) }()
			defer server.Stop()
			conn, err := grpc.NewClient(lis.Addr().String(), c.dial...)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = conn.Close() }()

			client := grpc_health_v1.NewHealthClient(conn)
			if _, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}); status.Code(err) != c.want {
				t.Errorf("unary call: %v, want %v", err, c.want)
			}
			watch, err := client.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
			if err == nil {
				_, err = watch.Recv()
			}
			if status.Code(err) != c.want {
				t.Errorf("streaming call: %v, want %v", err, c.want)
			}
		})
	}
}
