// Package auth closes Gyre's ports to callers that lack the cluster's token.
//
// Every server and client takes its options from here, so this package alone decides how a
// connection is secured. It is TLS 1.3, in which each side proves that it has the one Ed25519 key
// that comes from the token. No name, date or authority plays a part.
package auth

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/gyre/gyre/internal/network"
)

// Public is the token of a cluster that was started with --no-auth. Everyone knows it.
const Public = "no-auth"

const (
	serverName = "gyre.invalid"
	// identifyLimit allows for a head whose cores are all busy.
	identifyLimit = 10 * time.Second
)

// ErrToken means that the other side has another token.
var ErrToken = errors.New("the two sides have different tokens")

// IsRefusal reports whether a gRPC call failed with [ErrToken], of which gRPC keeps only the text.
func IsRefusal(err error) bool { return err != nil && strings.Contains(err.Error(), ErrToken.Error()) }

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

func keyOf(token string) ed25519.PrivateKey { return ed25519.NewKeyFromSeed(Key(token, "tls")) }

// holds reports whether a connection's peer has key. TLS has already made it prove that it owns the
// certificate that it showed.
func holds(state tls.ConnectionState, key ed25519.PrivateKey) bool {
	return len(state.PeerCertificates) > 0 && key.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey)
}

// config is for both sides. With an empty token it refuses every peer.
func config(token string) *tls.Config {
	key := keyOf(token)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err) // the template is fixed, and every seed gives a valid key
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: serverName, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:   tls.RequireAnyClientCert, InsecureSkipVerify: true, // VerifyConnection takes their place
		VerifyConnection: func(state tls.ConnectionState) error {
			if token == "" || !holds(state, key) {
				return ErrToken
			}
			return nil
		},
	}
}

// ServerOption makes a server refuse every connection that does not prove token.
func ServerOption(token string) grpc.ServerOption {
	return grpc.Creds(credentials.NewTLS(config(token)))
}

// NewClient returns a client that proves token, and demands the same of its server. It contacts
// only the address it is given: it uses no proxy and looks up no service configuration in DNS.
func NewClient(address, token string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address, append(options,
		grpc.WithTransportCredentials(credentials.NewTLS(config(token))),
		grpc.WithContextDialer(network.Dial),
		grpc.WithDisableServiceConfig(),
	)...)
}

// Identify returns the one of tokens that the server at address has, or [ErrToken]. It shows the
// server none of them, and does not make it prove its own: every later connection does that.
func Identify(ctx context.Context, address string, tokens []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, identifyLimit)
	defer cancel()
	conn, err := network.Dial(ctx, address)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	secure := tls.Client(conn, &tls.Config{MinVersion: tls.VersionTLS13, ServerName: serverName, InsecureSkipVerify: true})
	if err := secure.HandshakeContext(ctx); err != nil {
		return "", fmt.Errorf("what listens there does not answer as a Gyre head: %w", err)
	}
	for _, token := range tokens {
		if holds(secure.ConnectionState(), keyOf(token)) {
			return token, nil
		}
	}
	return "", ErrToken
}
