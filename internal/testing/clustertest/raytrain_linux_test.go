package clustertest

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gyre/gyre/internal/testing/s3test"
	"github.com/gyre/gyre/internal/testing/testenv"
)

func (l *lab) python(name string) string { return filepath.Join(testenv.Root(l), "python", name) }

var (
	resultLine = regexp.MustCompile(`(?m)^RESULT (.*)$`)
	fraction   = regexp.MustCompile(`-?\d+\.\d+(e-?\d+)?`)
)

// wantRaysResult compares what a script of python/tests/scripts printed with what it prints on Ray, which the file
// beside it records. Fractions may differ a little, since that was on another processor.
func (l *lab) wantRaysResult(script, printed string) {
	l.Helper()
	recorded, err := os.ReadFile(l.python("tests/scripts/" + script + ".json"))
	l.must(err)
	line := resultLine.FindStringSubmatch(printed)
	if line == nil {
		l.Fatalf("%s printed no result:\n%s", script, printed)
	}
	var shapes [2]string
	var numbers [2][]float64
	for i, text := range []string{line[1], string(recorded)} {
		var value any
		l.must(json.Unmarshal([]byte(text), &value))
		sorted, _ := json.Marshal(value)
		shapes[i] = fraction.ReplaceAllStringFunc(string(sorted), func(text string) string {
			number, _ := strconv.ParseFloat(text, 64)
			numbers[i] = append(numbers[i], number)
			return "F"
		})
	}
	same := shapes[0] == shapes[1]
	for i := 0; same && i < len(numbers[0]); i++ {
		same = math.Abs(numbers[0][i]-numbers[1][i]) <= 1e-3*max(1, math.Abs(numbers[1][i]))
	}
	if !same {
		l.Errorf("%s printed\n%s\nand on Ray\n%s", script, line[1], recorded)
	}
}

// runScripts runs each script with no cluster.
func (l *lab) runScripts(scripts ...string) {
	machine := l.host("machine")
	for _, script := range scripts {
		machine.run(0, "mkdir", script)
		l.wantRaysResult(script, machine.run(0, "PYTHONDONTWRITEBYTECODE=1", "gyre", "run", "--", "python",
			l.python("tests/scripts/"+script+".py"), l.path("home/"+script)))
	}
	l.match(machine.shell("ls .cache/gyre"), "^python\n$")
}

var (
	trainScripts = []string{"torch_ddp", "xgboost_train", "train_resume", "data_transforms", "data_train"}
	tuneScripts  = []string{"tune_asha", "tune_pbt", "tune_trainer"}
)

func TestRayScripts(t *testing.T) {
	if l := enterWithPeers(t); l != nil {
		l.runScripts(append(trainScripts, tuneScripts...)...)
	}
}

// This environment has no Ray.
func TestRayScriptsWithTransformers(t *testing.T) {
	prefix := testenv.Peers() + "-transformers"
	if l := enter(t, filepath.Join(prefix, "bin", "python")); l != nil {
		l.usePython(prefix)
		l.runScripts("transformers_trainer")
	}
}

func TestThePythonPackage(t *testing.T) {
	l := enterWithPeers(t)
	if l == nil {
		return
	}
	machine := l.host("machine")
	l.match(machine.run(0, "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH="+l.python(""), "gyre", "run", "--",
		"python", "-m", "unittest", "discover", "-s", l.python("tests")), `(?m)^Ran \d\d+ tests`, "(?m)^OK$")

	// The wheel shadows nothing, and runs the same work under its own name.
	l.match(machine.shell(`cp -r `+l.python("")+` source
		python -m pip wheel -q --no-deps --no-build-isolation --no-index ./source
		python -m pip install -q --no-deps --no-index --target site gyre_ray-*.whl
		ls site site/gyre_ray; export PYTHONPATH=$PWD/site
		python -c 'import gyre_ray, ray; print(ray.remote)'
		python -c 'from gyre_ray import tune; print(tune.Tuner(lambda _: 7).fit()[0].metrics["_metric"])'`),
		"py.typed", "<function remote", "\n7\n")
}

func TestRayTrainOnTwoHosts(t *testing.T) {
	l := enterWithPeers(t)
	if l == nil {
		return
	}
	laptop, nodes := l.cluster("a", "b")
	head := nodes["head"]
	laptop.shell(
		"mkdir work; cp " + l.testdata("two_hosts.py") + " " + l.python("tests/scripts/torch_ddp.py") + " work",
	)
	run := func(args ...string) *process {
		return laptop.start(
			append([]string{"gyre", "run", "--address", "head", "--working-dir", "work", "--", "python"},
				args...)...)
	}
	l.wantRaysResult("torch_ddp", run("torch_ddp.py", "results").wait(0))

	// It loses a worker, then its head for a while, and then a node. Its checkpoints are on the head's disk alone.
	p := run("two_hosts.py", l.path("home/results"), l.path("go")).await(`epoch 2 waits in (\d+) on b`)
	pid, _ := strconv.Atoi(regexp.MustCompile(`epoch 2 waits in (\d+) on b`).FindStringSubmatch(p.text())[1])
	l.signal(pid, syscall.SIGKILL)
	p.await("going on as generation 2")
	l.write("go2", "")
	p.await("epoch 4 waits")
	l.signal(head.Process.Pid, syscall.SIGKILL)
	_ = head.Wait()
	l.write("go4", "")
	head.host.startHead("0")
	p.await("epoch 6 waits")
	nodes["b"].kill()
	p.await("going on as generation 3 with 1 worker").await("epoch 6 begins with 1 workers")
	l.host("c").join()
	p.await("there is room for more workers; going on as generation 4 with 2 workers")
	l.write("go6", "")
	l.match(p.wait(0), `epochs \[0, 1, 2, 3, 4, 5, 6, 7\]`, `files \['a', 'c'\]`)
	l.match(head.host.shell("ls results/run/checkpoint_*/a | wc -l"), "^8\n")

	// The run is a job of its own, with its curve and its last checkpoint.
	id := regexp.MustCompile(`(?m)^(\S+) +SUCCEEDED .* run$`).FindStringSubmatch(
		laptop.shell("gyre job list --address head"))
	if id == nil {
		t.Fatal("the list has no job for the run")
	} else if job := laptop.job(id[1]); job.ParentID == "" || job.Metrics["loss"] != 1.0/8 || job.Checkpoint == "" {
		t.Errorf("got %+v", job)
	}
}

func TestRayTrainFromRaysClient(t *testing.T) {
	l := enterWithPeers(t)
	if l == nil {
		return
	}
	head, other := l.host("head"), l.host("other")
	head.shell("mkdir site work; touch site/extra.py; cp " + l.python("tests/scripts/tune_pbt.py") + " work")
	head.start("PYTHONPATH="+l.path("home/site"), "gyre", "start", "--head", "--host", "0.0.0.0", "--advertise", head.ip,
		"--cpus", "1").
		await("is ready")
	other.join()
	l.wantRaysResult("tune_pbt", head.shell(
		"ray job submit --address http://127.0.0.1:8265 --working-dir work -- python tune_pbt.py ~/results"))

	submit := []string{"gyre", "job", "submit"}
	l.match(head.run(1, append(submit, "--", "python", "-c", `import extra, ray.train as t
t.data_parallel_trainer.DataParallelTrainer(lambda: extra, scaling_config=t.ScalingConfig(2)).fit()`)...),
		"WorkerGroupError", "other lacks the module 'extra'")
	l.match(head.run(0, append(submit, "-e", "GYRE_RAY=0", "--", "python -c 'import ray; print(ray.remote)'")...),
		"<function remote")

	// Ctrl-C stops a script on a cluster, and its workers.
	p := head.start("gyre", "run", "--address", "127.0.0.1", "--working-dir", "work", "--", "python", "-c",
		`import time, ray.train as t
t.data_parallel_trainer.DataParallelTrainer(lambda: (print("training"), time.sleep(1000))).fit()`).await(`\] training`)
	l.signal(p.Process.Pid, syscall.SIGINT)
	if p.wait(130); strings.Contains(head.shell("gyre job list"), "RUNNING") {
		t.Error("a job still runs")
	}
}

func TestRayScriptsInABucket(t *testing.T) {
	l := enterWithPeers(t, testenv.Weed(t))
	if l == nil {
		return
	}
	_, endpoint, _ := strings.Cut(s3test.Start(t).Proxy(t).URL(""), "http://")
	script := exec.Command("gyre", "run", "--", "python", l.testdata("in_bucket.py"),
		"s3://data/runs?scheme=http&region=us-east-1&endpoint_override="+endpoint)
	script.Env = append(os.Environ(), "HOME="+l.path("home"))
	out, _ := script.CombinedOutput()
	l.match(string(out), `trained \[3, 4\] s3`, `tuned \[2, 2\] 2 s3`, `rows 10\n`)
}
