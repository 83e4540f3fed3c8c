package head

import (
	"maps"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/tenant"
)

// ReloadTokens admits the tokens that the tenants' file has now, and revokes the others. After an error nothing has
// changed.
func (h *Head) ReloadTokens() error {
	if h.TenantsFile == "" {
		return fault.Inputf("the head was started without --tenants, so it has no tokens to reload")
	}
	h.reloading.Lock()
	defer h.reloading.Unlock()
	tenants, err := tenant.Read(h.TenantsFile, h.Token)
	if err != nil {
		return err
	}
	// Which tenants have a token decides their limits and what they see, and is fixed at the head's start.
	tokens := tenants.Tokens()
	was, now := slices.Sorted(maps.Keys(h.Tenants.Tokens())), slices.Sorted(maps.Keys(tokens))
	if !slices.Equal(was, now) {
		return fault.Inputf("%s gives tokens to the tenants %q, and the head has them for %q; "+
			"restart the head to change that, or replace a token to revoke it", h.TenantsFile, now, was)
	}
	h.Keys.SetTenants(tokens)
	return nil
}
