package httpapi

import (
	"encoding/json"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/jobs"
)

func askedTenant(c route.Call) string { return c.URL.Query().Get("tenant_id") }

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
	text, err := c.JSONObject()
	if err != nil {
		return err
	}
	var body map[string]string
	if json.Unmarshal(text, &body) != nil || len(body) != 1 || body["value"] == "" { // the error may quote the value
		return fault.Inputf(`the body must be {"value": "TEXT"}`)
	}
	if err := c.SetSecret(askedTenant(c), c.PathValue("name"), body["value"]); err != nil {
		return err
	}
	return route.Reply(c, struct{}{})
}

func deleteSecret(c route.Call) error {
	if err := c.DeleteSecret(askedTenant(c), c.PathValue("name")); err != nil {
		return err
	}
	return route.Reply(c, map[string]bool{"deleted": true})
}
