// Package auth closes Gyre's gRPC ports to callers that lack the cluster's token.
//
// Every server and client takes its options from here, so this package alone
// decides how a connection is secured. Connections are plaintext: a caller
// proves the token with a key derived from it, which keeps out whoever cannot
// read the traffic.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const proofHeader = "gyre-proof"

// NewToken returns a fresh token of 256 random bits, in hexadecimal.
func NewToken() string {
	var b [32]byte
	_, _ = rand.Read(b[:]) // crypto/rand never returns an error.
	return hex.EncodeToString(b[:])
}

// Key derives a 32-byte key from token. A key reveals neither the token nor
// the key of any other purpose.
func Key(token, purpose string) []byte {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("gyre/v1/" + purpose))
	return mac.Sum(nil)
}

// ServerOptions makes a server answer codes.Unauthenticated to every unary and
// streaming call that does not prove token, before any handler runs. With an
// empty token it refuses every call.
func ServerOptions(token string) []grpc.ServerOption {
	want := []byte(proofOf(token))
	check := func(ctx context.Context) error {
		got := metadata.ValueFromIncomingContext(ctx, proofHeader)
		if token == "" || len(got) != 1 || subtle.ConstantTimeCompare([]byte(got[0]), want) != 1 {
			return status.Error(codes.Unauthenticated, "wrong or missing token")
		}
		return nil
	}
	unary := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if err := check(ctx); err != nil {
			return nil, err
		}
		return next(ctx, req)
	}
	stream := func(srv any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		if err := check(ss.Context()); err != nil {
			return err
		}
		return next(srv, ss)
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(stream)}
}

// DialOptions makes a client prove token on every call. The client contacts
// only the address it is given: it uses no proxy and looks up no service
// configuration in DNS.
func DialOptions(token string) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithPerRPCCredentials(proof(proofOf(token))),
		grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(),
	}
}

func proofOf(token string) string { return hex.EncodeToString(Key(token, "grpc")) }

// proof is the per-call credential.
type proof string

func (p proof) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{proofHeader: string(p)}, nil
}

func (proof) RequireTransportSecurity() bool { return false }
