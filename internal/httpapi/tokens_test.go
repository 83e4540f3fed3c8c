package httpapi

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/proto"
)

func TestATenantsTokenIsRotatedAndRevoked(t *testing.T) {
	const route, newToken = "POST /api/v1/ray/cluster/tokens/reload", "the new token of tenant ann"
	dir := t.TempDir()
	file := filepath.Join(dir, "tenants.yaml")
	c := start(t, head.Config{Tenants: tenant.Set{"ann": {Token: annToken}}, TenantsFile: file})
	for name, text := range map[string]string{"old": annToken, "new": newToken, "cluster": token} {
		c.must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	reload := func(want int, entry string) string {
		c.must(os.WriteFile(file, []byte("tenants: [{"+entry+"}]"), 0o600))
		return c.call(want, route, "")
	}
	old := c.as(annToken)
	oldRPC, err := client.Connect(t.Context(), c.head.Local, annToken)
	c.must(err)
	defer oldRPC.Close()
	running := old.submit(jobs.Request{Entrypoint: "await end"})
	old.call(403, route, "")
	c.match(reload(400, "tenant_id: ann"), "restart the head")
	c.match(reload(400, "tenant_id: ann, token_file: new, previous_token_file: cluster"), "that of the cluster")

	reload(200, "tenant_id: ann, token_file: new, previous_token_file: old")
	ann := c.as(newToken)
	_, log := c.as(annToken).run(jobs.Request{Entrypoint: "cat $GYRE_TOKEN_FILE"}, jobs.Succeeded)
	c.match(log, newToken)
	old.job(running)
	_, err = oldRPC.Status(t.Context(), new(proto.Empty))
	c.must(err)

	reload(200, "tenant_id: ann, token_file: new")
	old.call(403, "GET /api/jobs/", "")
	_, err = old.List(t.Context()) // on the connection that it has open
	c.match(fmt.Sprint(err), "HTTP 401")
	_, err = oldRPC.Status(t.Context(), new(proto.Empty))
	c.match(fmt.Sprint(err), "has been revoked")
	if _, err := jobs.Connect(t.Context(), jobs.Config{Address: c.head.URL(), Token: annToken}); !errors.Is(err,
		gyre.ErrBadInput) {
		t.Errorf("got %v", err)
	}
	c.signal("end")
	ann.end(running, jobs.Succeeded)
}
