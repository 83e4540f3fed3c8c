package auth

import (
	"cmp"
	"crypto/tls"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// A Keyring is the tokens that a server admits: the cluster's, whose tenant is "", and each tenant's. It is safe for
// concurrent use.
type Keyring struct {
	mu      sync.RWMutex
	current map[string]string // the token to hand out, by tenant
	// known has every token that was ever admitted, by its server name. A revoked one stays, since its connections may
	// be open, and a name that is not here stands for the cluster's token.
	known map[string]credential
}

type credential struct {
	tenant, token string
	revoked       bool
}

// NewKeyring takes the cluster's token, and the tenants' as for [Keyring.SetTenants].
func NewKeyring(cluster string, tenants map[string][]string) *Keyring {
	k := &Keyring{
		current: map[string]string{"": cluster}, known: map[string]credential{serverName(cluster): {token: cluster}},
	}
	k.SetTenants(tenants)
	return k
}

// SetTenants admits some tokens by tenant, and revokes all others but the cluster's. A tenant's first is its current
// one.
func (k *Keyring) SetTenants(tenants map[string][]string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, c := range k.known {
		c.revoked = c.tenant != ""
		k.known[name] = c
	}
	for tenant, tokens := range tenants {
		k.current[tenant] = tokens[0]
		for _, token := range tokens {
			k.known[serverName(token)] = credential{tenant: tenant, token: token}
		}
	}
}

// Token returns a tenant's own token if it has one, and otherwise the cluster's.
func (k *Keyring) Token(tenant string) string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return cmp.Or(k.current[tenant], k.current[""])
}

func (k *Keyring) named(name string) (c credential, known bool) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	c, known = k.known[name]
	return c, known
}

// Find returns the tenant that has a token. It compares only keyed hashes, so its timing reveals nothing of the tokens.
func (k *Keyring) Find(token string) (tenant string, ok bool) {
	c, known := k.named(serverName(token))
	return c.tenant, known && !c.revoked
}

// Holder returns the tenant whose token authenticated a finished handshake, if one did. If that token has since been
// revoked, it returns the tenant and false.
func (k *Keyring) Holder(state *tls.ConnectionState) (tenant string, ok bool) {
	if state == nil || !strings.HasSuffix(state.ServerName, domain) {
		return "", false
	}
	c, _ := k.named(state.ServerName)
	return c.tenant, !c.revoked
}

// demanded returns the token that a server name stands for, or else the cluster's.
func (k *Keyring) demanded(name string) string {
	if c, known := k.named(name); known && !c.revoked {
		return c.token
	}
	return k.Token("")
}

func (k *Keyring) config(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	return config(k.demanded(hello.ServerName)), nil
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
				c := config(k.demanded(name))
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
