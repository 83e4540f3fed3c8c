package coordinator

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/proto"
)

var update = flag.Bool("update", false, "rewrite the expected lines of the scripts")

// TestScripts plays each script in testdata to the core. A line of a script is an event, and the
// indented lines below it are the actions that must follow.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no scripts", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			p := &player{t: t, core: newCore(), beats: map[uint64]*proto.Heartbeat{}}
			for line := range strings.Lines(string(want)) {
				if strings.HasPrefix(line, "\t") {
					continue
				}
				p.out.WriteString(line)
				if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
					p.play(words[0], words[1:])
				}
			}
			if *update {
				if err := os.WriteFile(path, []byte(p.out.String()), 0o666); err != nil {
					t.Fatal(err)
				}
			} else if got := p.out.String(); got != string(want) {
				t.Errorf("got\n%s", got)
			}
		})
	}
}

type player struct {
	t     *testing.T
	core  *core
	out   strings.Builder
	beats map[uint64]*proto.Heartbeat // what each live worker sends at every tick
}

func (p *player) play(verb string, args []string) {
	n := func(i int) uint64 {
		v, err := strconv.ParseUint(args[i], 10, 64)
		if err != nil {
			p.t.Fatal(err)
		}
		return v
	}
	c := p.core
	switch verb {
	case "gossip": // NODE CPUS, where 0 means that it has left
		cpus := map[string]int{}
		maps.Copy(cpus, c.cpus)
		cpus[args[0]] = int(n(1))
		c.setMembers(cpus)
	case "attach", "detach":
		c.setAttached(args[0], verb == "attach")
	case "submit": // WORKERS MAX_RESTARTS
		fmt.Fprintf(&p.out, "\tjob %d\n", c.submit(&proto.JobSpec{Workers: int32(n(0)), MaxRestarts: int32(n(1)), StepTimeoutMs: 20_000}))
	case "stop":
		c.stop(n(0))
	case "hello":
		for i := range args {
			if p.beats[n(i)] = new(proto.Heartbeat); !c.hello(&proto.WorkerHello{Worker: n(i), Pid: int32(100 + n(i))}) {
				fmt.Fprintf(&p.out, "\trefused %d\n", n(i))
			}
		}
	case "beats": // WORKER GENERATION COLLECTIVES working|waiting|saving
		p.beats[n(0)] = &proto.Heartbeat{Generation: n(1), Collectives: n(2), Waiting: args[3] == "waiting", Saving: args[3] == "saving"}
	case "freeze":
		delete(p.beats, n(0))
	case "stepped": // WORKER GENERATION
		c.heard(n(0), &proto.WorkerMessage{Message: &proto.WorkerMessage_FirstStep{FirstStep: &proto.GroupStarted{Generation: n(1)}}})
	case "report": // WORKER COMMIT INDEX
		c.heard(n(0), &proto.WorkerMessage{Message: &proto.WorkerMessage_Report{Report: &proto.Report{Commit: int64(n(1)), Index: int64(n(2))}}})
	case "end": // WORKER GENERATION OUTCOME ERROR...
		end := &proto.End{Generation: n(1), Outcome: proto.Outcome(proto.Outcome_value["OUTCOME_"+args[2]]), Error: strings.Join(args[3:], " ")}
		c.heard(n(0), &proto.WorkerMessage{Message: &proto.WorkerMessage_End{End: end}})
	case "killed", "exited":
		for i := range args {
			c.exited(&proto.WorkerExit{Worker: n(i), Killed: verb == "killed", Cause: verb})
		}
	case "publish": // WORKER GENERATION
		if id, ok := c.mayPublish(n(0), n(1)); ok {
			c.published(id, &proto.Published{})
		} else {
			p.out.WriteString("\trefused\n")
		}
	case "publishing": // WORKER GENERATION
		c.mayPublish(n(0), n(1))
	case "published": // JOB
		c.published(n(0), &proto.Published{})
	case "wait": // SECONDS
		for range time.Duration(n(0)) * time.Second / protocol.Beat {
			for id, beat := range p.beats {
				c.heard(id, &proto.WorkerMessage{Message: &proto.WorkerMessage_Heartbeat{Heartbeat: beat}})
			}
			c.tick()
		}
	default:
		p.t.Fatalf("unknown event %q", verb)
	}
	for _, a := range c.take() {
		p.out.WriteString("\t" + strings.TrimSpace(describe(a)) + "\n")
	}
}

func describe(a action) string {
	event := a.toClient
	switch {
	case a.toNode.GetLaunch() != nil:
		return fmt.Sprintf("%s: launch %d", a.node, a.toNode.GetLaunch().GetWorker())
	case a.toNode.GetRelease().GetKill():
		return fmt.Sprintf("%s: kill %d", a.node, a.toNode.GetRelease().GetWorker())
	case a.toNode != nil:
		return fmt.Sprintf("%s: release %d", a.node, a.toNode.GetRelease().GetWorker())
	case a.toWorker.GetBegin() != nil:
		begin := a.toWorker.GetBegin()
		return fmt.Sprintf("worker %d: begin generation %d as rank %d on %d threads", a.id, a.toWorker.GetGeneration(), begin.GetRank(), begin.GetThreads())
	case a.toWorker.GetStop() != nil:
		return fmt.Sprintf("worker %d: stop", a.id)
	case a.toWorker != nil:
		return fmt.Sprintf("worker %d: abort", a.id)
	case event.GetGroup() != nil:
		return fmt.Sprintf("job %d: generation %d has pids %v", a.id, event.GetGroup().GetGeneration(), event.GetGroup().GetPids())
	case event.GetReport() != nil:
		return fmt.Sprintf("job %d: report %d.%d", a.id, event.GetReport().GetCommit(), event.GetReport().GetIndex())
	case event.GetPublished() != nil:
		return fmt.Sprintf("job %d: checkpoint", a.id)
	case event.GetEnd() != nil:
		return fmt.Sprintf("job %d: %s %s", a.id, strings.TrimPrefix(event.GetEnd().GetOutcome().String(), "OUTCOME_"), event.GetEnd().GetError())
	default:
		return fmt.Sprintf("job %d: %s", a.id, event.GetNote())
	}
}
