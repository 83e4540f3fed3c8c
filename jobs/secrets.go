package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/gyre/gyre/internal/cluster/secret"
)

const secretsPath = "/api/v1/ray/secrets"

// A Secret describes a named secret of a Gyre head. No call returns its value.
type Secret struct {
	Name     string `json:"name"`
	TenantID string `json:"tenant_id"`
	// UpdateTime is when it was last set, in Unix milliseconds.
	UpdateTime int64 `json:"update_time"`
}

func tenantQuery(tenant string) string { return "?tenant_id=" + url.QueryEscape(tenant) }

// SetSecret adds or replaces a secret, which a job gets by naming it in [Request.Secrets]. The tenant "" is the
// token's own.
func (c *Client) SetSecret(ctx context.Context, tenant, name, value string) error {
	if err := cmp.Or(secret.CheckName(name), secret.CheckValue(value)); err != nil {
		return err
	}
	body, _ := json.Marshal(map[string]string{"value": value}) // it is text
	_, err := call[struct{}](ctx, c, http.MethodPut, secretsPath+"/"+name+tenantQuery(tenant), body)
	return err
}

// Secrets lists a tenant's secrets or, for "", all that the token may see.
func (c *Client) Secrets(ctx context.Context, tenant string) ([]Secret, error) {
	reply, err := call[struct{ Secrets []Secret }](ctx, c, http.MethodGet, secretsPath+tenantQuery(tenant), nil)
	return reply.Secrets, err
}

// DeleteSecret removes a secret. The tenant "" is the token's own.
func (c *Client) DeleteSecret(ctx context.Context, tenant, name string) error {
	if err := secret.CheckName(name); err != nil {
		return err
	}
	_, err := call[struct{}](ctx, c, http.MethodDelete, secretsPath+"/"+name+tenantQuery(tenant), nil)
	return err
}
