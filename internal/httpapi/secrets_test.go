package httpapi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/secret"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/jobs"
)

const (
	secretValue = "hunter2-$HOME"
	// showSecret prints a form of the variable KEY that is not masked.
	showSecret = `echo "[$KEY]" | tr a-z A-Z; `
	shownValue = `\[HUNTER2-\$HOME\]`
	cyToken    = "the token of tenant cy"
)

func startWithTenants(t *testing.T) (c, ann *cluster) {
	c = start(t, head.Config{Tenants: tenant.Set{
		"ann": {Token: annToken}, "bob": {Token: bobToken}, "cy": {Token: cyToken, DeclaredOnly: true},
	}})
	return c, c.as(annToken)
}

func (c *cluster) setSecret(want int, path, value string) string {
	c.Helper()
	return c.call(want, "PUT /api/v1/ray/secrets/"+path, fmt.Sprintf(`{"value":%q}`, value),
		"Content-Type: application/json")
}

// jobViews returns every reply that describes a job.
func (c *cluster) jobViews(id string) (all string) {
	for _, path := range []string{
		"/api/jobs/", "/api/jobs/" + id, "/api/v0/jobs", "/api/v1/ray/training/" + id, "/api/v1/ray/cluster/status",
		"/ui/api/jobs", "/ui/api/job?id=" + id,
	} {
		all += c.call(200, "GET "+path, "")
	}
	return all
}

// wantHidden checks that neither a text nor the state folder has secretValue.
func (c *cluster) wantHidden(text string) {
	c.Helper()
	if strings.Contains(text, "hunter2") {
		c.Errorf("the value is in:\n%.3000s", text)
	}
	for _, name := range c.files(".") {
		if strings.HasPrefix(name, "files/") { // the uploaded program is this test
			continue
		} else if text, _ := os.ReadFile(filepath.Join(c.cfg.Dir, name)); strings.Contains(string(text), "hunter2") {
			c.Errorf("the value is in %s", name)
		}
	}
}

func TestASecretReachesOnlyItsJobAndIsMasked(t *testing.T) {
	c := start(t, head.Config{})
	c.must(c.SetSecret(t.Context(), "", "KEY", secretValue))
	c.must(c.head.Close())
	c.startHead()
	c.connect(token)

	r := jobs.Request{Secrets: []string{"KEY"}, Entrypoint: showSecret +
		`printf 'first %s' "${KEY%-*}"; await rest; echo "-${KEY#*-} last"; printf hun; exit 1`}
	r.RuntimeEnv.EnvVars = map[string]string{"KEY": "overridden"}
	id := c.submit(r)
	c.awaitLog(id, "first ")
	c.signal("rest")
	job, log := c.end(id, jobs.Failed)
	c.match(log, shownValue, `first \*\*\* last\nhun$`)
	c.match(job.Message, `first \*\*\* last`)

	_, log = c.run(jobs.Request{
		Entrypoint: `echo "is $KEY"`, Workers: 2, Metadata: map[string]string{"gyre_secrets": "KEY, KEY"},
	}, jobs.Succeeded)
	c.match(log, `\[rank 0\] is \*\*\*\n`, `\[rank 1\] is \*\*\*\n`)
	_, log = c.run(jobs.Request{Entrypoint: showSecret}, jobs.Succeeded)
	c.match(log, `^\[\]`)
	c.wantHidden(c.jobViews(id) + c.call(200, "GET /api/v1/ray/secrets", ""))
}

var leak = gyre.Register("leak", func(context.Context, *gyre.Worker, struct{}) error {
	fmt.Printf("is %s [%s]\n", os.Getenv("KEY"), strings.ToUpper(os.Getenv("KEY")))
	panic("refused " + os.Getenv("KEY"))
})

func TestAFunctionGetsItsSecrets(t *testing.T) {
	c := start(t, head.Config{})
	c.setSecret(200, "KEY", secretValue)
	result, err := leak.Run(t.Context(), struct{}{},
		gyre.RunConfig{Address: c.head.URL(), Detach: true, Secrets: []string{"KEY"}}, gyre.WithToken(token))
	c.must(err)
	job, log := c.end(result.JobID, jobs.Failed)
	c.match(log, `is \*\*\* `+shownValue)
	c.match(job.Message, `refused \*\*\*`)
	c.wantHidden(log)
	c.match(c.train(400, `"secrets":["HF_TOKEN"]`), "there is no secret HF_TOKEN")
}

func TestSecretsAreTheirTenants(t *testing.T) {
	c, ann := startWithTenants(t)
	bob, cy := c.as(bobToken), c.as(cyToken)
	ann.setSecret(200, "KEY", secretValue)
	c.setSecret(200, "OWN", secretValue)
	c.match(c.call(200, "GET /api/v1/ray/secrets", ""), `"OWN","tenant_id":"".*"KEY","tenant_id":"ann"`)
	c.match(bob.call(200, "GET /api/v1/ray/secrets", ""), `^{"secrets":\[\]}`)
	bob.call(403, "GET /api/v1/ray/secrets?tenant_id=ann", "")
	bob.setSecret(403, "KEY?tenant_id=ann", "bob's")
	bob.call(403, "DELETE /api/v1/ray/secrets/KEY?tenant_id=ann", "")
	bob.call(404, "DELETE /api/v1/ray/secrets/KEY", "")
	for _, name := range []string{"KEY", "OWN"} {
		c.match(bob.call(400, "POST /api/jobs/", `{"entrypoint":"true","secrets":["`+name+`"]}`),
			"^there is no secret "+name+" for tenant bob\n")
	}
	c.setSecret(200, "KEY?tenant_id=bob", "bob's")
	_, log := bob.run(jobs.Request{Entrypoint: showSecret, Secrets: []string{"KEY"}}, jobs.Succeeded)
	c.match(log, `^\[BOB'S\]`)

	cy.setSecret(200, "HF_TOKEN", secretValue)
	c.match(cy.setSecret(403, "LD_PRELOAD", secretValue), "its only secret is HF_TOKEN")
	c.match(ann.setSecret(400, "KEY", "abc"), "at least 4 bytes")
	var many []string
	for i := range secret.MaxPerJob + 1 {
		many = append(many, fmt.Sprint("A", i))
	}
	_, err := ann.Submit(t.Context(), jobs.Request{Entrypoint: "true", Secrets: many})
	if c.match(fmt.Sprint(err), "names 33 secrets"); !errors.Is(err, gyre.ErrBadInput) {
		t.Errorf("got %v", err)
	}
}

func TestAJobFailsIfItsSecretIsDeletedWhileItWaits(t *testing.T) {
	c := start(t, head.Config{})
	c.setSecret(200, "KEY", secretValue)
	running := c.submit(jobs.Request{Entrypoint: "echo up; await end; echo $KEY", CPUs: 4, Secrets: []string{"KEY"}})
	c.awaitLog(running, "up")
	waiting := c.submit(jobs.Request{Entrypoint: "true", CPUs: 1, Secrets: []string{"KEY"}})
	c.call(200, "DELETE /api/v1/ray/secrets/KEY", "")
	c.signal("end")
	_, log := c.end(running, jobs.Succeeded)
	job, _ := c.end(waiting, jobs.Failed)
	c.match(log+job.Message, `up\n\*\*\*\n`, "there is no secret KEY")
}

func TestOnlyItsOwnerSeesAJobsVariables(t *testing.T) {
	c, ann := startWithTenants(t)
	const body = `{"entrypoint":"true","job_id":%q,"tenant_id":%q,"runtime_env":{"env_vars":%s,"excludes":["x"]}}`
	ann.call(200, "POST /api/jobs/", fmt.Sprintf(body, "a", "ann", `{"PLACE":"private"}`))
	ann.call(200, "POST /api/jobs/", fmt.Sprintf(body, "mistyped", "ann", `{"PLACE":["private"]}`))
	ann.call(200, "POST /api/jobs/", fmt.Sprintf(body, "list", "ann", `["PLACE=private"]`))
	c.call(200, "POST /api/jobs/", fmt.Sprintf(body, "b", "has no token", `{"PLACE":"shared"}`))
	c.end("a", jobs.Succeeded)
	seen := c.jobViews("a")
	c.match(seen, `"env_vars":{"PLACE":"\(hidden\)"},"excludes":\["x"\]`, `"env.PLACE":"\(hidden\)"`,
		`"PLACE":"shared"`)
	if strings.Contains(seen, "private") {
		t.Errorf("the cluster's token sees:\n%s", seen)
	}
	c.match(ann.jobViews("a"), `"env_vars":{"PLACE":"private"}`, `"env.PLACE":"private"`)
}
