package httpapi

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/cluster/archive"
	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/serve"
)

func keysOf(t reflect.Type) (keys []string) {
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
			keys = append(keys, key)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

// describedRoutes returns the OpenAPI file's routes, except those for health and predictions, which are not in the mux.
func describedRoutes(spec *openapi3.T) (routes []string) {
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			if operation.Tags[0] != "predicting" && path != protocol.HealthPath {
				routes = append(routes, method+" "+path)
			}
		}
	}
	return routes
}

// The other tests hold every request and reply that they make to the file.
func TestTheOpenAPIFileHasEveryRouteAndKey(t *testing.T) {
	spec, err := openAPI()
	if err == nil {
		err = spec.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	bare, err := head.Start(head.Config{Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = bare.Close() }()
	routes := new(server).routes()
	maps.Copy(routes, serve.Mount(bare, nil).Routes())
	described, served := describedRoutes(spec), []string{}
	for pattern := range routes {
		served = append(served, strings.NewReplacer("{$}", "", "{id}", "{job_id}").Replace(pattern))
	}
	if slices.Sort(described); !slices.Equal(described, slices.Sorted(slices.Values(served))) {
		t.Errorf("it describes %q, and the server has %q", described, served)
	}
	for name, keys := range map[string][]string{
		"DeclaredJob": slices.DeleteFunc(keysOf(reflect.TypeFor[gyre.Job]()), func(key string) bool {
			return key == "address" || key == jobspec.GivenKey
		}),
		"Submission": keysOf(reflect.TypeFor[submission]()),
		"Job":        keysOf(reflect.TypeFor[details]()),
	} {
		if got := slices.Sorted(maps.Keys(spec.Components.Schemas[name].Value.Properties)); !slices.Equal(got, keys) {
			t.Errorf("%s has %q, not %q", name, got, keys)
		}
	}
}

func TestRaysRoutes(t *testing.T) {
	c := start(t, head.Config{})
	c.match(c.call(200, "GET /api/version", "")+c.call(200, "GET /api/ray/version", ""),
		`"ray_version":"2.54.0".*"version":"4"`)
	c.call(404, "GET /api/packages/gcs/p.zip", "")
	c.call(200, "PUT /api/packages/gcs/p.zip", zipOf(map[string]string{"top/a.txt": "packed\n"}))
	c.call(200, "GET /api/packages/gcs/p.zip", "")

	const body = `{"entrypoint":"cat top/a.txt; seq 12; exit 7","job_id":"a","submission_id":null,"metadata":{"k":"v"},"entrypoint_num_cpus":0.5,
		"entrypoint_memory":1e8,"runtime_env":{"working_dir":"gcs://p.zip","excludes":["*.bin"]}}`
	c.match(c.call(200, "POST /api/jobs/", body), `^{"job_id":"a","submission_id":"a"}\n$`)
	c.match(c.call(500, "POST /api/jobs/", body), "Please use a different submission_id")
	c.end("a", jobs.Failed)
	c.match(c.call(200, "GET /api/jobs/a", ""), `"job_id":null,"driver_info":null`, `"status":"FAILED"`,
		`status 7; its last lines:\\n3\\n.*12"`,
		`"error_type":"JOB_ENTRYPOINT_COMMAND_ERROR","driver_exit_code":7,"start_time":\d{13},"end_time":\d{13},`+
			`"metadata":{"k":"v"},"runtime_env":{"excludes"`)
	c.match(c.call(200, "GET /api/jobs/a/logs", ""), `^{"logs":"packed\\n1\\n.*12\\n"}\n$`)
	c.match(c.call(200, "POST /api/jobs/a/stop", ""), `^{"stopped":false}`)

	// A job that awaits resources stays, and can be stopped.
	big := decode[jobs.Job](c, c.call(200, "POST /api/jobs/", `{"entrypoint":"true","entrypoint_num_cpus":100}`)).ID
	c.match(big, `^raysubmit_[A-Za-z0-9]{16}$`)
	c.awaitMessage(big, "no node has more than CPU=4")
	c.match(c.call(200, "GET /api/jobs/", ""), `"submission_id":"a".*\n.*"status":"PENDING"`)
	c.match(c.call(200, "GET /api/v0/jobs?filter_keys=status&filter_predicates=!%3D&filter_values=failed", ""),
		`"total":2,.*"num_filtered":1,.*PENDING`)
	c.match(c.call(200, "GET /api/v0/jobs?limit=0", ""), `"num_filtered":2,"result":\[\]`)
	c.match(c.call(200, "GET /api/v0/nodes", ""),
		`"node_id":"\w{56}","node_ip":"127.0.0.1","node_name":"a","is_head_node":true,"state":"ALIVE".*"CPU":4`)
	c.call(400, "GET /api/v0/nodes?filter_keys=colour&filter_predicates=%3D&filter_values=red", "")
	c.call(500, "DELETE /api/jobs/"+big, "")
	c.match(c.call(200, "POST /api/jobs/"+big+"/stop", ""), `^{"stopped":true}`)
	if job, _ := c.end(big, jobs.Stopped); job.ExitCode != nil || job.ErrorType != nil {
		t.Errorf("got %+v", job)
	}

	// A deleted id is free again, and has no past.
	c.match(c.call(200, "DELETE /api/jobs/a", ""), `^{"deleted":true}`)
	for _, route := range []string{"GET %s", "GET %s/logs", "GET %s/logs/tail", "POST %s/stop", "DELETE %s"} {
		c.match(c.call(404, fmt.Sprintf(route, "/api/jobs/a"), ""), "^Job a does not exist\n$")
	}
	if job, log := c.run(jobs.Request{ID: "a", Entrypoint: "echo anew; kill -9 $$"}, jobs.Failed); log != "anew\n" ||
		*job.ExitCode != -9 || len(job.Metadata) > 0 {
		t.Errorf("got %+v and %q", job, log)
	}
	c.until("only one log is left, and no workspace", func() bool {
		return len(slices.Concat(c.files("logs"), c.files("work"), c.files(".gyre-trash"))) == 1
	})
}

func TestWhatCannotBeHonouredFailsTheJobByName(t *testing.T) {
	c := start(t, head.Config{})
	for fields, says := range map[string]string{
		`"runtime_env":{"conda":{"dependencies":["x"]}}`:             "runtime_env: conda is not supported",
		`"runtime_env":{"uv":["x"]}`:                                 "uv is not supported",
		`"runtime_env":{"env_var":{"A":"1"}}`:                        "env_var is not supported: Gyre takes .*env_vars",
		`"runtime_env":{"env_vars":{"A":1}}`:                         "env_vars must be",
		`"runtime_env":{"env_vars":{"A=B":"1"}}`:                     `"A=B" cannot name a variable`,
		`"runtime_env":{"env_vars":{"RAY_JOB_STOP_SIGNAL":"HUP"}}`:   "RAY_JOB_STOP_SIGNAL",
		`"runtime_env":{"working_dir":"gcs://never.zip"}`:            "never.zip, which has not been uploaded",
		`"runtime_env":{"working_dir":"s3://bucket/code.zip"}`:       "working_dir is .*only an uploaded package",
		`"runtime_env":{"py_modules":["/etc"]}`:                      "py_modules is",
		`"runtime_env":{"pip":"requirements.txt"}`:                   "only a client can read",
		`"runtime_env":{"pip":{"packages":["x"],"pip_chek":true}}`:   "pip has no field pip_chek",
		`"runtime_env":{"config":{"log_files":["a"]}}`:               "config may hold only",
		`"runtime_env":{"pip":["x"],"env_vars":{"PATH":"/nothing"}}`: "python3 is not on the PATH",
		`"entrypoint_num_gpus":-1`:                                   "GPU is -1",
		`"entrypoint_label_selector":{"zone":"a"}`:                   "entrypoint_label_selector",
	} {
		job, _ := c.end(decode[jobs.Job](c, c.call(200, "POST /api/jobs/", `{"entrypoint":"true",`+fields+`}`)).ID,
			jobs.Failed)
		c.match(job.Message+" "+*job.ErrorType, says+".* RUNTIME_ENV_SETUP_FAILURE$")
	}
}

func digits(t *testing.T) string {
	path, err := filepath.Abs("../../examples/digits/train.csv")
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func (c *cluster) train(want int, fields string) string {
	c.Helper()
	return c.call(want, "POST /api/v1/ray/training",
		fmt.Sprintf(`{"train_path":%q,"label":"digit","model":"linear","batch_size":512,%s}`, digits(c.T), fields))
}

func (c *cluster) trainID(fields string) string {
	c.Helper()
	return decode[map[string]string](c, c.train(200, fields))["job_id"]
}

func TestDeclaredJobs(t *testing.T) {
	c := start(t, head.Config{})
	id := c.trainID(`"epochs":2,"num_workers":2,"tenant_id":"t","namespace":"\ud83d\ude00 \\ud83d\\ude00"`)
	job, log := c.end(id, jobs.Succeeded)
	c.match(log, "generation 1 trains on a,", `epoch 2, step 6: accuracy 0\.\d+ loss`)
	c.match(c.call(200, "GET /api/v1/ray/training/"+id, ""), `"job_id":"`+id,
		`"tenant_id":"t","namespace":"😀 \\\\ud83d`,
		`"progress":{"step":6,"total_steps":6,"epoch":2,"rows":2874,"generation":1},`+
			`"metrics":{"accuracy":0\.\d+,"loss":`, `"checkpoint":"[^"]+/models/[^"]+/step-0+6"`)
	c.call(200, "GET /api/v1/ray/training/"+id+"/checkpoint", "")
	copied := filepath.Join(t.TempDir(), "model")
	c.must(c.Checkpoint(t.Context(), id, copied))
	if _, err := gyre.Open(t.Context(), copied); err != nil || job.WeightsSHA256 == "" {
		t.Errorf("%+v: %v", job, err)
	}

	long := c.trainID(`"epochs":1000000`)
	c.awaitLog(long, "epoch 1,")
	c.match(c.call(200, "GET /api/v1/ray/cluster/resources", ""), `"used":{"CPU":1,.*"available":{"CPU":3,"GPU":2`)
	c.match(c.call(200, "GET /api/v1/ray/cluster/status", ""), `"name":"a"`,
		long+`","function":"gyre.train","entrypoint":"gyre train [^"]+","status":"RUNNING"`)
	c.call(200, "POST /api/v1/ray/training/"+long+"/cancel", "")
	if job, _ := c.end(long, jobs.Stopped); !strings.HasSuffix(job.Checkpoint, fmt.Sprintf("%08d", job.Progress.Step)) {
		t.Errorf("it did not save its last step: %+v", job)
	}
	if all := decode[[]jobs.Job](c, c.call(200, "GET /api/jobs/?tenant_id=t", "")); len(all) != 1 || all[0].ID != id {
		t.Errorf("got %+v", all)
	}

	c.match(c.train(400, `"epoch":2`), `did you mean "epochs"`)
	c.match(c.train(400, `"address":"127.0.0.1:1"`), "takes no address")
	c.match(c.train(400, `"num_workers":5`), "can never fit")
	if all, _ := c.List(t.Context()); len(all) != 2 || all[0].Entrypoint != "gyre train "+digits(t)+" --label digit" {
		t.Errorf("got %+v", all)
	}
	job, _ = c.end(c.trainID(`"exclude":["nothing"]`), jobs.Failed)
	c.match(job.Message, `"nothing"`)
	c.call(400, "GET /api/v1/ray/training/"+job.ID+"/checkpoint", "")
	c.call(404, "GET /api/v1/ray/training/none", "")
}

// TestStoredFormat1 opens what a head left with three commands that had ended.
func TestStoredFormat1(t *testing.T) {
	dir := t.TempDir()
	if err := archive.Unpack(t.Context(), "testdata/state-1.zip", dir, archive.Package); err != nil {
		t.Fatal(err)
	}
	c := start(t, head.Config{Dir: dir})
	all, err := c.List(t.Context())
	c.must(err)
	var got []byte
	for _, job := range all {
		line, _ := json.Marshal(job)
		_, log := c.end(job.ID, job.Status)
		got = fmt.Appendf(got, "%s\n%q\n", line, log)
	}
	if want, _ := os.ReadFile("testdata/state-1.want"); string(got) != string(want) {
		t.Errorf("got\n%s", got)
	}
}
