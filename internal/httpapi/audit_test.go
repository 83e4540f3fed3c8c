package httpapi

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/cluster/audit"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/proto"
	"github.com/gyre/gyre/serve"
)

func TestEveryRouteThatChangesSomethingIsAudited(t *testing.T) {
	spec, err := openAPI()
	if err != nil {
		t.Fatal(err)
	}
	readsOrTransfers := regexp.MustCompile(`^GET |/packages/|/files$|/fetched$`)
	for _, described := range describedRoutes(spec) {
		pattern := strings.Replace(described, "{job_id}", "{id}", 1)
		if auditedRoutes[pattern]+auditedRoutes[pattern+"{$}"] == "" && !readsOrTransfers.MatchString(pattern) {
			t.Errorf("%s is not audited", pattern)
		}
	}
}

func TestTheAuditLog(t *testing.T) {
	c, ann := startWithTenants(t)
	rpc := func(token string) *client.Client {
		conn, err := client.Connect(t.Context(), c.head.Local, token)
		c.must(err)
		t.Cleanup(conn.Close)
		return conn
	}
	ann.setSecret(200, "KEY", secretValue)
	ann.setSecret(400, "KEY="+secretValue, secretValue)
	ann.call(403, "DELETE /api/v1/ray/secrets/KEY?tenant_id=bob", "")
	ann.run(jobs.Request{ID: "a", Entrypoint: "true", Secrets: []string{"KEY"}}, jobs.Succeeded)
	c.call(200, "POST /ui/api/stop?id=a", "")
	c.call(404, "POST /ui/api/stop?id=none", "")
	c.call(200, "DELETE /api/jobs/a", "")
	id := ann.trainID(`"epochs":1000000`)
	_, err := rpc(annToken).StopJob(t.Context(), &proto.Name{Name: id})
	c.must(err)
	ann.deploy(serve.Deployment{Name: "pets", ModelPath: stored("1")})
	ann.call(200, "DELETE /api/v1/ray/serve/pets", "")
	_, _ = rpc(annToken).Shutdown(t.Context(), new(proto.Empty))
	_, _ = rpc(token).Submit(t.Context(), &proto.JobSpec{Id: "no-workers"})
	_, _ = rpc(token).Drain(t.Context(), &proto.Name{Name: "none"})
	_, err = rpc(token).Shutdown(t.Context(), new(proto.Empty))
	c.must(err)

	text, err := os.ReadFile(filepath.Join(c.cfg.Dir, audit.File))
	c.must(err)
	var got []string
	for line := range strings.Lines(string(text)) {
		c.match(line, `"time":"\d{4}-.*"from":"127.0.0.1:\d+"`)
		e := decode[audit.Entry](c, line)
		got = append(got, strings.Join(strings.Fields(
			fmt.Sprintln(e.Tenant, e.Via, e.Action, e.Target, e.TargetTenant, e.Outcome)), " "))
	}
	if want := []string{
		"ann http secret.set KEY ok", "ann http secret.set failed", "ann http secret.delete KEY bob denied",
		"ann http job.submit a ann ok", "http job.stop a ok", "http job.stop none failed", "http job.delete a ok",
		"ann http job.submit " + id + " ann ok", "ann grpc job.stop " + id + " ok",
		"ann http deployment.deploy pets ok", "ann http deployment.delete pets ok", "ann grpc cluster.shutdown denied",
		"grpc job.submit no-workers failed", "grpc node.drain none failed", "grpc cluster.shutdown ok",
	}; !slices.Equal(got, want) {
		t.Errorf("the log has:\n%s", strings.Join(got, "\n"))
	}
	c.wantHidden(string(text))
}
