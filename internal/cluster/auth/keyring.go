package auth

import (
	"crypto/tls"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// A Keyring is the tokens that a server admits: the cluster's, whose tenant is "", and each tenant's.
type Keyring struct {
	tokens  map[string]string // by tenant
	tenants map[string]string // by their tokens' server names
}

// NewKeyring takes the cluster's token, and the tenants' by their names.
func NewKeyring(cluster string, tenants map[string]string) *Keyring {
	k := &Keyring{map[string]string{"": cluster}, map[string]string{serverName(cluster): ""}}
	for name, token := range tenants {
		k.tokens[name], k.tenants[serverName(token)] = token, name
	}
	return k
}

// Token returns a tenant's own token if it has one, and otherwise the cluster's.
func (k *Keyring) Token(tenant string) string {
	if token, ok := k.tokens[tenant]; ok {
		return token
	}
	return k.tokens[""]
}

// Find returns the tenant that has a token. It compares only keyed hashes, so its timing reveals nothing of the tokens.
func (k *Keyring) Find(token string) (tenant string, ok bool) {
	tenant, ok = k.tenants[serverName(token)]
	return tenant, ok
}

// Holder returns the tenant whose token authenticated a finished handshake, if one did.
func (k *Keyring) Holder(state *tls.ConnectionState) (tenant string, ok bool) {
	if state == nil || !strings.HasSuffix(state.ServerName, domain) {
		return "", false
	}
	return k.tenants[state.ServerName], true
}

// config demands the token that a caller names, or else the cluster's.
func (k *Keyring) config(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	return config(k.tokens[k.tenants[hello.ServerName]]), nil
}

// ServerOption makes a server refuse every connection that proves none of the tokens.
func (k *Keyring) ServerOption() grpc.ServerOption {
	return grpc.Creds(credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: k.config}))
}

// WebConfig is for a head's HTTP routes. A caller with [HTTPConfig] proves a token, one with [RelayConfig] is
// given proof of one, and any other gets the configuration others, which may be nil.
func (k *Keyring) WebConfig(others *tls.Config) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			switch name, relayed := strings.CutSuffix(hello.ServerName, relaySuffix); {
			case !strings.HasSuffix(name, domain):
				return others, nil
			case relayed:
				c := config(k.tokens[k.tenants[name]])
				c.ClientAuth, c.VerifyConnection = tls.NoClientCert, nil
				return c, nil
			}
			return k.config(hello)
		}}
}

// IsRPC reports whether a hello is that of [NewClient].
func IsRPC(hello *tls.ClientHelloInfo) bool {
	return strings.HasSuffix(hello.ServerName, domain) && slices.Contains(hello.SupportedProtos, "h2")
}
