package httpapi

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/internal/testing/tinymodel"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/serve"
)

const chatRoute, greeting = "/serve/chat/v1/chat/completions", `{"messages":[{"role":"user","content":"hi"}]`

// endlessChat returns a stream whose first event has come.
func (c *cluster) endlessChat() io.ReadCloser {
	c.Helper()
	r, err := http.NewRequestWithContext(c.Context(), http.MethodPost, c.head.URL()+chatRoute,
		strings.NewReader(greeting+`,"temperature":0,"stream":true}`))
	c.must(err)
	r.Header.Set("Authorization", "Bearer "+c.token)
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	reply, err := transport.RoundTrip(r)
	c.must(err)
	first, err := bufio.NewReader(reply.Body).ReadString('\n')
	c.must(err)
	c.match(first, `^data: .*"delta"`)
	return reply.Body
}

func TestGenerationStreamsThroughAReplica(t *testing.T) {
	c := start(t, head.Config{})
	replica := c.deploy(serve.Deployment{Name: "chat", ModelPath: tinymodel.Llama(t, 1<<20)}).Replicas[0].PID
	chat := func() string {
		reply := c.call(200, "POST "+chatRoute, greeting+`,"seed":1,"max_tokens":9}`)
		c.match(reply, `"completion_tokens":9`)
		return regexp.MustCompile(`"choices".*"created"`).FindString(reply)
	}
	alone := chat()
	c.match(c.call(200, "GET /serve/chat/v1/models", ""), `"id":"chat"`)
	c.match(c.call(400, "POST /serve/chat/v1/completions", `{"prompt":[999]}`), `"message":"999 is not a token`)

	first, second := c.endlessChat(), c.endlessChat()
	if batched := chat(); batched != alone {
		t.Errorf("got %s, and alone %s", batched, alone)
	}
	c.must(first.Close())
	c.deployed("chat", "one stream has stopped", func(s serve.Status) bool { return s.InFlight == 1 })
	if again := chat(); again != alone || c.settled("chat").Replicas[0].PID != replica {
		t.Errorf("after a client hung up, got %s", again)
	}

	c.must(syscall.Kill(replica, syscall.SIGKILL))
	rest, err := io.ReadAll(second)
	c.must(err)
	c.match(string(rest), `data: {"error":.*the replica was lost.*}\n\n$`)
	if replaced := chat(); replaced != alone {
		t.Errorf("the next replica gave %s", replaced)
	}
}

func TestAnAdaptersBaseMustBeTheTenantsToo(t *testing.T) {
	const token = "the token of the tenant b"
	own, other := tinymodel.Llama(t, 64), tinymodel.Llama(t, 64)
	allowed, forbidden := tinymodel.Adapter(t, own), tinymodel.Adapter(t, other)
	c := start(t, head.Config{Tenants: tenant.Set{
		"b": {ID: "b", Token: token, DeclaredOnly: true, Paths: []string{own, allowed, forbidden}},
	}}).as(token)
	refusal := c.call(
		403,
		"POST /api/v1/ray/serve/deploy",
		fmt.Sprintf(`{"model_name":"chat","model_path":%q}`, forbidden),
	)
	c.match(refusal, "is an adapter for")
	config := filepath.Join(forbidden, "adapter_config.json")
	text, err := os.ReadFile(config)
	c.must(err)
	c.must(os.WriteFile(config, bytes.Replace(text, []byte("base_model_name"), []byte("Base_model_name"), 1), 0o666))
	c.call(400, "POST /api/v1/ray/serve/deploy", fmt.Sprintf(`{"model_name":"chat","model_path":%q}`, forbidden))
	c.deploy(serve.Deployment{Name: "chat", ModelPath: allowed})
	c.call(200, "POST "+chatRoute, greeting+`}`)
}

func TestATenantsJobTakesNoOtherPathFromACheckpoint(t *testing.T) {
	const token = "the token of the tenant b"
	own, other := t.TempDir(), tinymodel.Llama(t, 64)
	rows, run := filepath.Join(own, "rows.jsonl"), filepath.Join(own, "run")
	c := start(
		t,
		head.Config{Tenants: tenant.Set{"b": {ID: "b", Token: token, DeclaredOnly: true, Paths: []string{own}}}},
	)
	c.must(os.WriteFile(rows, []byte(`{"prompt": "a", "completion": "b"}`), 0o666))
	_, err := gyre.Train(t.Context(), gyre.Job{TrainPath: rows, Weights: other, LoRA: 2, Epochs: 1, StoragePath: run})
	c.must(err)
	for _, settings := range []string{`"weights":%q`, `"resume":true,"storage_path":%q`} {
		body := fmt.Sprintf(`{"train_path":%q,"epochs":2,`+settings+`}`, rows, run)
		id := decode[map[string]string](c, c.as(token).call(200, "POST /api/v1/ray/training", body))["job_id"]
		job, _ := c.end(id, jobs.Failed)
		c.match(job.Message, "not inside the folders")
	}
}
