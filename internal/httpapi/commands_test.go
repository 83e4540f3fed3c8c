package httpapi

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/jobs"
)

func TestACommandsSurroundings(t *testing.T) {
	c := start(t, head.Config{})
	dir := c.folder(map[string]string{
		"run.sh":     "#!/bin/sh\nfind . -type f | sort | xargs; echo mine >run.sh.out; cat; env\n",
		".gitignore": "*.log\n", "a.log": "", "big.bin": "", ".git/HEAD": "", "sub/é b.txt": "",
	})
	request := jobs.Request{Entrypoint: `./run.sh; ls "${PYTHONPATH%%:*}"`, Metadata: map[string]string{"k": "v"},
		RuntimeEnv: jobs.RuntimeEnv{
			WorkingDir: dir, PyModules: []string{filepath.Join(dir, "sub")}, Excludes: []string{"*.bin"},
			EnvVars: map[string]string{"A": "$INHERITED, ${INHERITED}, ${UNSET}, $UNSET, `id`"},
		}}
	for range 2 { // the second does not see what the first wrote
		job, log := c.run(request, jobs.Succeeded)
		c.match(log, `^\./\.gitignore \./run\.sh \./sub/é b\.txt\n`,
			"\nA=from the node, from the node, , \\$UNSET, `id`\n", `PYTHONPATH=\S+/module-0:\S+/dir:\S+/python/\w+\n`,
			"PYTHONUNBUFFERED=1\n", "OMP_NUM_THREADS=1\n", "GYRE_ADDRESS="+c.head.URL(), "\nsub\n$",
			`RAY_JOB_CONFIG_JSON_ENV_VAR={"runtime_env":{.*},"metadata":{"job_name":"`+job.ID+`","job_submission_id":"`+
				job.ID+`","k":"v"}}`)
		for _, absent := range []string{token, "CUDA_VISIBLE_DEVICES", "RANK", "GYRE_WORKER"} {
			if strings.Contains(log, absent) {
				t.Errorf("%s is in:\n%s", absent, log)
			}
		}
	}

	// Two halves share a GPU, which leaves a whole one for a third job.
	const show = `echo "[${CUDA_VISIBLE_DEVICES-unset}] $OMP_NUM_THREADS"; await end`
	for _, want := range []struct {
		jobs.Request
		log string
	}{
		{jobs.Request{GPUs: 0.5}, "[0] 1"}, {jobs.Request{GPUs: 0.5}, "[0] 1"}, {jobs.Request{GPUs: 1}, "[1] 1"},
		{jobs.Request{CPUs: 2}, "[] 2"},
	} {
		want.Entrypoint = show
		id := c.submit(want.Request)
		if c.awaitLog(id, "\n"); c.log(id) != want.log+"\n" {
			t.Errorf("%+v saw %s", want, c.log(id))
		}
	}
}

func TestALogKeepsEveryByte(t *testing.T) {
	c := start(t, head.Config{})
	id := c.submit(jobs.Request{
		Entrypoint: `printf 'a\r\377"<\342\202'; await more; printf '\254\n' >&2; yes ééé | head -n 500000; ` +
			`printf '\342'`,
	})
	c.awaitLog(id, "<")
	c.signal("more")
	lines := strings.Repeat("ééé\n", 500000)
	_, tailed := c.end(id, jobs.Succeeded)
	if want := "a\r\uFFFD\"<€\n" + lines + "\uFFFD"; tailed != want ||
		decode[struct{ Logs string }](c, c.call(200, "GET /api/jobs/"+id+"/logs", "")).Logs != want {
		t.Errorf("got %d bytes: %.50q", len(tailed), tailed)
	}
	if raw := c.log(id); raw != "a\r\377\"<€\n"+lines+"\342" {
		t.Errorf("got %d bytes: %.50q", len(raw), raw)
	}
}

// strays starts processes that leave the shell's group, its session and its family, and one that ignores SIGTERM.
const strays = `stray() { "$@" sh -c 'echo $$ >>"$0/pids"; exec sleep 1000' "$S" & }
	stray env; stray setsid; (stray setsid); (trap '' TERM; stray setsid env -i)
	until [ "$(cat "$S/pids" 2>/dev/null | wc -l)" = 4 ]; do sleep 0.02; done; echo ready; `

func (c *cluster) wantNoStray() {
	c.Helper()
	path := filepath.Join(c.scratch, "pids")
	text, err := os.ReadFile(path)
	c.must(err)
	for word := range strings.FieldsSeq(string(text)) {
		if pid, _ := strconv.Atoi(word); syscall.Kill(pid, 0) == nil {
			c.Errorf("process %d is left", pid)
		}
	}
	c.must(os.Remove(path))
}

func TestNoProcessOutlivesItsJob(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux, to adopt orphans")
	}
	c := start(t, head.Config{})
	env := jobs.RuntimeEnv{EnvVars: map[string]string{"RAY_JOB_STOP_WAIT_TIME_S": "0.1"}}
	c.run(jobs.Request{Entrypoint: strays + "true", RuntimeEnv: env}, jobs.Succeeded)
	c.wantNoStray()

	id := c.submit(jobs.Request{Entrypoint: strays + "await never", RuntimeEnv: env})
	c.awaitLog(id, "ready")
	_, err := c.Stop(t.Context(), id)
	c.must(err)
	c.end(id, jobs.Stopped)
	c.wantNoStray()

	env.EnvVars = map[string]string{"RAY_JOB_STOP_SIGNAL": "SIGINT", "RAY_JOB_STOP_WAIT_TIME_S": "100"}
	id = c.submit(jobs.Request{Entrypoint: "trap 'echo tidied; exit 0' INT; echo ready; await never", RuntimeEnv: env})
	c.awaitLog(id, "ready")
	_, err = c.Stop(t.Context(), id)
	c.must(err)
	if job, log := c.end(id, jobs.Stopped); log != "ready\ntidied\n" || job.ExitCode != nil {
		t.Errorf("got %+v and %q", job, log)
	}
}

func TestRanks(t *testing.T) {
	c := start(t, head.Config{})
	_, log := c.run(jobs.Request{Workers: 2, GPUs: 1, CPUs: 2, TFConfig: true, Entrypoint: `
		echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES $MASTER_ADDR:$MASTER_PORT $TF_CONFIG
		seq 20000; printf '1%%\r2%%\r\nno end'`}, jobs.Succeeded)
	c.match(log,
		`(?m)^\[rank 0\] 0/2 0/2 0 2 0,1 127.0.0.1:\d+ {"cluster":{"worker":\["127.0.0.1:\d+","127.0.0.1:\d+"\]},`+
			`"task":{"type":"worker","index":0}}$`,
		`(?m)^\[rank 1\] 1/2 1/2 0 2 0,1 .*"index":1}}$`)
	for _, mark := range []string{"[rank 0] ", "[rank 1] "} {
		next := 1
		for line := range strings.Lines(log) {
			if line == mark+strconv.Itoa(next)+"\n" {
				next++
			}
		}
		if next != 20001 || !strings.Contains(log, mark+"1%\r") || !strings.Contains(log, mark+"2%\r\n") ||
			!strings.Contains(log, mark+"no end\n") {
			t.Errorf("%slacks line %d, or its last ones: %q", mark, next, log[len(log)-100:])
		}
	}

	job, log := c.run(jobs.Request{
		Workers: 2, MaxRestarts: new(2),
		Entrypoint: `[ $RANK = 0 ] && await never; echo try $TORCHELASTIC_RESTART_COUNT; exit 3`,
	}, jobs.Failed)
	c.match(log,
		`(?s)try 0.*rank 1 on node a exited with status 3; `+
			`going on as generation 2.*try 2.*giving up after 2 restarts\n$`)
	if *job.ExitCode != 3 || job.Progress.Generation != 3 {
		t.Errorf("got %+v", job)
	}
}

func TestAScriptReportsAndResumes(t *testing.T) {
	c := start(t, head.Config{})
	env := jobs.RuntimeEnv{WorkingDir: c.folder(map[string]string{"empty": ""})}
	// Each attempt adds a line to each rank's shard. The first fails once the head has its checkpoint.
	request := jobs.Request{Workers: 2, RuntimeEnv: env, Entrypoint: `
		d=part-$RANK-$TORCHELASTIC_RESTART_COUNT; mkdir -p $d/sub
		{ [ -z "$GYRE_CHECKPOINT" ] || cat "$GYRE_CHECKPOINT/sub/$RANK"; echo x; } >$d/sub/$RANK
		n=$(wc -l <$d/sub/$RANK); echo "not JSON" >>$GYRE_REPORT; echo '{"odd": NaN, "name": "NaN"}' >$GYRE_REPORT
		echo "{\"step\": $n, \"loss\": 0.$((RANK + 1)), \"checkpoint\": \"$d\", \"sharded\": true}" >>$GYRE_REPORT
		[ $n != 1 ] || { await fail; exit 1; }`}
	id := c.submit(request)
	c.until("there is a checkpoint", func() bool { return c.job(id).Checkpoint != "" })
	c.signal("fail")
	job, log := c.end(id, jobs.Succeeded)
	c.match(log, `\[rank 1\] gyre: the line "not JSON\\n" in GYRE_REPORT was skipped`)
	if job.Progress.Step != 2 || job.Metrics["loss"] != 0.1 || !math.IsNaN(job.Metrics["odd"]) ||
		len(job.Metrics) != 2 {
		t.Errorf("got %+v", job)
	}

	request.ResumeFrom = id
	job, _ = c.run(request, jobs.Succeeded)
	c.must(c.Delete(t.Context(), id))
	dir := t.TempDir()
	c.must(c.Checkpoint(t.Context(), job.ID, dir))
	for _, shard := range []string{"sub/0", "sub/1"} {
		if text, _ := os.ReadFile(filepath.Join(dir, shard)); string(text) != "x\nx\nx\n" {
			t.Errorf("%s has %q", shard, text)
		}
	}
	c.match(fmt.Sprint(c.Checkpoint(t.Context(), job.ID, dir)), "is not empty")

	job, _ = c.run(jobs.Request{
		RuntimeEnv: env,
		Entrypoint: `for n in $(seq 100); do mkdir $n; echo $n >$n/n; echo "{\"checkpoint\": \"$n\"}"; ` +
			`done >$GYRE_REPORT`,
	}, jobs.Succeeded)
	if last, _ := os.ReadFile(filepath.Join(job.Checkpoint, "n")); string(last) != "100\n" ||
		len(c.files("runs/"+job.ID)) > 2 {
		t.Errorf("the last is %q, of %q", last, c.files("runs/"+job.ID))
	}
	job, _ = c.run(jobs.Request{Entrypoint: `echo '{"checkpoint": "/no/such"}' >$GYRE_REPORT`}, jobs.Failed)
	c.match(job.Message, "its last checkpoint was not stored: .*/no/such")
}

func TestJobsAndLogsOutlastTheHead(t *testing.T) {
	c := start(t, head.Config{})
	old, _ := c.run(jobs.Request{Entrypoint: "echo old"}, jobs.Succeeded)
	live := c.submit(jobs.Request{
		CPUs: 4, Entrypoint: `seq 3; await down; seq 4 100000; echo '{"loss": 1}' >$GYRE_REPORT; touch $S/written`,
	})
	queued := c.submit(jobs.Request{CPUs: 4, Entrypoint: "echo queued"})
	c.awaitLog(live, "3\n")

	// The follower hears the first lines from one head, and the rest from the next.
	var followed strings.Builder
	done := make(chan error)
	go func() {
		_, err := c.Follow(t.Context(), live, writerFunc(func(b []byte) {
			if followed.Write(b); followed.Len() == len(b) {
				done <- nil
			}
		}))
		done <- err
	}()
	c.must(<-done)
	c.must(c.head.Close())
	c.signal("down")
	c.until("it has written all", func() bool {
		_, err := os.Stat(filepath.Join(c.scratch, "written"))
		return err == nil
	})
	c.startHead()
	c.must(<-done)

	var want strings.Builder
	for n := range 100000 {
		fmt.Fprintln(&want, n+1)
	}
	if job := c.job(live); followed.String() != want.String() || job.Status != jobs.Succeeded ||
		job.Metrics["loss"] != 1 {
		t.Errorf("got %+v, and %d bytes of %d", job, followed.Len(), want.Len())
	}
	_, first := c.end(old.ID, jobs.Succeeded)
	_, last := c.end(queued, jobs.Succeeded)
	c.match(first+last, "^old\nqueued\n$")
}

type writerFunc func([]byte)

func (f writerFunc) Write(b []byte) (int, error) {
	f(b)
	return len(b), nil
}

// torchx submits replicas as TorchX does.
func (c *cluster) torchx(actors ...actor) string {
	list, _ := json.Marshal(actors)
	text, _ := json.Marshal(string(list))
	id, err := c.Submit(c.Context(), jobs.Request{Entrypoint: torchxEntrypoint, RuntimeEnv: jobs.RuntimeEnv{
		WorkingDir: c.folder(map[string]string{torchxDriver: "", torchxActors: string(text)}),
	}})
	c.must(err)
	return id
}

func TestReplicas(t *testing.T) {
	c := start(t, head.Config{})
	replica := func(script string) actor {
		return actor{Name: "w", CPUs: 2, MinReplicas: new(1), Env: map[string]string{"S": c.scratch},
			Command: []string{
				"sh", "-c", `echo "$0 $TORCHX_RANK0_HOST"; until [ -e $S/end ]; do sleep 0.02; done; ` + script, "$a b",
			}}
	}
	// The second replica starts when there is room, and the third never.
	other := c.submit(jobs.Request{CPUs: 2, Entrypoint: "await free"})
	id := c.torchx(replica("true"), replica("true"), replica("false"))
	c.awaitLog(id, "[w 0] $a b localhost\n")
	c.signal("free")
	c.end(other, jobs.Succeeded)
	c.awaitLog(id, "[w 1] $a b 127.0.0.1\n")
	c.signal("end")
	c.end(id, jobs.Succeeded)

	if job, _ := c.end(c.torchx(replica("sleep 1000"), replica("exit 9")), jobs.Failed); *job.ExitCode != 1 ||
		job.Progress.Generation != 1 {
		t.Errorf("got %+v", job)
	}
	job, _ := c.end(c.torchx(actor{Command: []string{"no-such-program"}}), jobs.Failed)
	c.match(job.Message, "no-such-program is not on the PATH")
	job, _ = c.end(c.torchx(), jobs.Failed)
	c.match(job.Message, "actors.json: it has 0 replicas")
}

func TestManyJobsAtOnce(t *testing.T) {
	c := start(t, head.Config{})
	var ids []string
	for n := range 20 {
		ids = append(ids, c.submit(jobs.Request{Entrypoint: fmt.Sprint("echo ", n)}))
	}
	for n, id := range ids {
		if _, log := c.end(id, jobs.Succeeded); log != fmt.Sprintln(n) {
			t.Errorf("job %d said %q", n, log)
		}
	}
}

func TestTheManualsGo(t *testing.T) {
	c := start(t, head.Config{})
	ctx, address, dir := t.Context(), c.head.Local, c.folder(map[string]string{"train.sh": "echo $RANK of $WORLD_SIZE"})
	var log strings.Builder

	client, err := jobs.Connect(ctx, jobs.Config{Address: address, Token: token})
	c.must(err)
	defer client.Close()
	id, err := client.Submit(ctx, jobs.Request{
		Entrypoint: "sh train.sh",
		Workers:    2,
		RuntimeEnv: jobs.RuntimeEnv{WorkingDir: dir},
	})
	c.must(err)
	job, err := client.Follow(ctx, id, &log)

	c.must(err)
	c.match(fmt.Sprint(job.Status, &log), "^SUCCEEDED", "0 of 2", "1 of 2")
}
