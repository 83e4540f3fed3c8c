package httpapi

import (
	"encoding/json"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/secret"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/jobs"
)

func askedTenant(c route.Call) string { return c.URL.Query().Get("tenant_id") }

// nameOfSecret returns the name in a call's path. It keeps an invalid one out of the audit log, since that may be a
// misplaced value.
func nameOfSecret(c route.Call) (string, error) {
	name := c.PathValue("name")
	err := secret.CheckName(name)
	if err != nil {
		c.Audit.Target = ""
	}
	return name, err
}

func listSecrets(c route.Call) error {
	all, err := c.Secrets(askedTenant(c))
	if err != nil {
		return err
	}
	rows := []jobs.Secret{}
	for _, s := range all {
		rows = append(rows, jobs.Secret{Name: s.Name, TenantID: s.Tenant, UpdateTime: s.UpdatedMs})
	}
	return route.Reply(c, map[string][]jobs.Secret{"secrets": rows})
}

func setSecret(c route.Call) error {
	name, err := nameOfSecret(c)
	if err != nil {
		return err
	}
	text, err := c.JSONObject()
	if err != nil {
		return err
	}
	var body map[string]string
	if json.Unmarshal(text, &body) != nil || len(body) != 1 || body["value"] == "" { // the error may quote the value
		return fault.Inputf(`the body must be {"value": "TEXT"}`)
	}
	if err := c.SetSecret(askedTenant(c), name, body["value"]); err != nil {
		return err
	}
	return route.Reply(c, struct{}{})
}

func deleteSecret(c route.Call) error {
	name, err := nameOfSecret(c)
	if err != nil {
		return err
	}
	if err := c.DeleteSecret(askedTenant(c), name); err != nil {
		return err
	}
	return route.Reply(c, map[string]bool{"deleted": true})
}
