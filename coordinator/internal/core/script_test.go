package core

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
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
			p := &player{
				t: t, core: New(Config{}), beats: map[uint64]*proto.Heartbeat{}, hellos: map[string]*proto.NodeHello{},
				frozen: map[string]bool{},
			}
			for line := range strings.Lines(string(want)) {
				if strings.HasPrefix(line, "\t") {
					continue
				}
				p.out.WriteString(line)
				if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
					p.play(words[0], words[1:])
					p.flush()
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
	t      *testing.T
	core   *Core
	disk   memory
	out    strings.Builder
	beats  map[uint64]*proto.Heartbeat // what each live worker sends at every tick
	hellos map[string]*proto.NodeHello
	frozen map[string]bool // nodes
}

// options tells words such as "min:2" from a list of resources.
func (p *player) options(words []string) (options map[string]string, resources resource.Set) {
	options = map[string]string{}
	for _, word := range words {
		if name, value, _ := strings.Cut(word, ":"); name != word || !strings.Contains(word, "=") {
			options[name] = value
		} else if set, err := resource.Parse(word); err != nil {
			p.t.Fatal(err)
		} else {
			resources = set
		}
	}
	return options, resources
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
	pool := func(name string, member bool) {
		members := map[string]bool{}
		maps.Copy(members, c.pool)
		members[name] = member
		c.SetPool(members)
	}
	says := func(worker uint64, m *proto.WorkerMessage) { c.WorkerMessage(worker, m) }
	switch verb {
	case "standing": // MAX_NODES RESOURCES of a provider, or nothing
		if c.persistent, c.uptime = true, bootGrace; len(args) > 0 {
			_, resources := p.options(args[1:])
			c.provider = Provider{"auto-", int(n(0)), resources}
		}
	case "node": // NAME RESOURCES host:HOST platform:PLATFORM name:NAME
		o, resources := p.options(args[1:])
		p.hellos[args[0]] = &proto.NodeHello{GossipName: args[0], Info: &proto.NodeInfo{
			Id: args[0], Name: cmp.Or(o["name"], args[0]), Host: cmp.Or(o["host"], args[0]),
			Platform: cmp.Or(o["platform"], "linux/amd64"), Resources: resources,
		}}
		for i := range len(o["found"]) { // a digit for each GPU: the CPU that is near
			info := p.hellos[args[0]].Info
			info.Gpus = append(info.Gpus,
				&proto.GPU{Uuid: fmt.Sprint("GPU-", i), Cpus: []int32{int32(o["found"][i] - '0')}})
		}
		c.Attach(p.hellos[args[0]])
		pool(args[0], true)
	case "gpus": // NODE FAULT... of each, or -
		var gpus proto.GPUs
		for i, g := range c.nodes[args[0]].Info.GetGpus() {
			gpus.Gpus = append(gpus.Gpus,
				&proto.GPU{Uuid: g.GetUuid(), Cpus: g.GetCpus(), Fault: strings.Trim(args[1+i], "-")})
		}
		c.NodeMessage(args[0], &proto.NodeMessage{Message: &proto.NodeMessage_Gpus{Gpus: &gpus}})
	case "reattach": // NODE WORKER..., which it still has
		hello := p.hellos[args[0]]
		hello.Workers, p.frozen[args[0]] = nil, false
		for i := range args[1:] {
			hello.Workers = append(hello.Workers, n(i+1))
		}
		c.Attach(hello)
		pool(args[0], true)
	case "accuse", "acquit":
		pool(args[0], verb == "acquit")
	case "detach":
		c.Detach(args[0])
	case "cut": // NODE WORKER...
		p.frozen[args[0]] = true
		for i := range args[1:] {
			delete(p.beats, n(i+1))
		}
	case "drain":
		c.Drain(args[0])
	case "restart":
		p.core = New(Config{Persistent: true, Provider: c.provider, Tenants: c.tenants, LastID: c.lastID})
		p.core.Restore(p.disk.load(p.t))
	case "submit":
		// ID WORKERS MAX_RESTARTS RESOURCES min:N spread strict tenant:NAME platform:PLATFORM await:N attached command:|ranks|replicas parent:ID
		// priority:N limit:SECONDS
		o, resources := p.options(args[3:])
		least, _ := strconv.Atoi(cmp.Or(o["min"], args[1]))
		await, _ := strconv.Atoi(o["await"])
		_, spread := o["spread"]
		priority, _ := strconv.Atoi(o["priority"])
		limit, _ := strconv.Atoi(o["limit"])
		_, strict := o["strict"]
		_, attached := o["attached"]
		spec := &proto.JobSpec{
			Id: args[0], Workers: int32(n(1)), MinWorkers: int32(least), MaxRestarts: int32(n(2)),
			StepTimeoutMs: 20_000, Resources: resources,
			Strict: strict, Priority: int32(priority), TimeLimitMs: int64(1000 * limit),
			Spread: spread, Tenant: o["tenant"], Platform: o["platform"], AwaitNodes: int32(await), Detached: !attached,
		}
		if kind, ok := o["command"]; ok {
			spec.Command = &proto.Command{Ranks: kind == "ranks", OnHead: kind == "" && resources == nil}
			if kind == "replicas" {
				spec.Command.Replicas = make([]*proto.Replica, n(1))
			}
		}
		if parent := c.jobs[o["parent"]]; parent != nil {
			spec.Parent = &proto.Parent{Job: parent.id, Workspace: workspaceOf(parent.spec, parent.Order)}
		}
		if err := c.Submit(spec, nil); err != nil {
			p.say(err.Error())
		}
	case "quota": // TENANT RESOURCES
		_, quota := p.options(args[1:])
		c.tenants = map[string]Tenant{args[0]: {HasToken: true, Quota: quota}}
	case "weight": // TENANT WEIGHT
		c.tenants = map[string]Tenant{args[0]: {HasToken: true, Weight: float64(n(1)), MaxPriority: 1}}
	case "usage":
		for _, u := range c.Status("").GetUsage() {
			p.say(
				fmt.Sprintf(
					"%s has used %.0f CPU seconds and %.0f GPU seconds",
					u.GetTenant(),
					u.GetCpuSeconds(),
					u.GetGpuSeconds(),
				),
			)
		}
	case "stop":
		c.stop(args[0], "asked")
	case "shutdown":
		c.StopAll()
	case "hello", "blind":
		for i := range args {
			hello := &proto.WorkerHello{
				Worker: n(i), Pid: int32(100 + n(i)), Unseen: map[string]string{"blind": "cannot see x"}[verb],
			}
			if p.beats[n(i)] = new(proto.Heartbeat); !c.WorkerHello(hello) {
				fmt.Fprintf(&p.out, "\trefused %d\n", n(i))
			}
		}
	case "hangup":
		for i := range args {
			delete(p.beats, n(i))
			c.WorkerDisconnected(n(i))
		}
	case "beats": // WORKER GENERATION COLLECTIVES working|waiting|saving|downloading|downloaded
		p.beats[n(0)] = &proto.Heartbeat{
			Generation: n(1), Collectives: n(2), Waiting: args[3] == "waiting", Saving: args[3] == "saving",
			WaitedMs: p.beats[n(0)].GetWaitedMs(),
		}
		if strings.HasPrefix(args[3], "download") {
			p.beats[n(0)].Download = &proto.Download{Ended: args[3] == "downloaded"}
		}
	case "freeze":
		delete(p.beats, n(0))
	case "signal":
		says(n(0), &proto.WorkerMessage{Message: &proto.WorkerMessage_Signalled{}})
	case "stepped": // WORKER GENERATION
		says(n(0), &proto.WorkerMessage{
			Message: &proto.WorkerMessage_FirstStep{FirstStep: &proto.GroupStarted{Generation: n(1)}},
		})
	case "report": // WORKER COMMIT INDEX
		says(n(0), &proto.WorkerMessage{
			Message: &proto.WorkerMessage_Report{Report: &proto.Report{Commit: int64(n(1)), Index: int64(n(2))}},
		})
	case "end": // WORKER GENERATION OUTCOME ERROR...
		end := &proto.End{
			Generation: n(1), Outcome: proto.Outcome(proto.Outcome_value["OUTCOME_"+args[2]]),
			Error: strings.Join(args[3:], " "),
		}
		says(n(0), &proto.WorkerMessage{Message: &proto.WorkerMessage_End{End: end}})
	case "killed", "exited":
		for i := range args {
			c.exited(&proto.WorkerExit{Worker: n(i), Killed: verb == "killed", Cause: verb})
		}
	case "publish": // WORKER GENERATION
		if by, err := c.BeginPublish(n(0), n(1)); err == nil {
			c.EndPublish(by.Job, &proto.Published{Step: c.jobs[by.Job].SavedStep + 1, Path: p.out.String()}, false)
		} else {
			p.out.WriteString("\trefused\n")
		}
	case "publishing": // WORKER GENERATION
		_, _ = c.BeginPublish(n(0), n(1))
	case "published": // JOB STEP
		c.EndPublish(args[0], &proto.Published{Step: int64(n(1)), Path: p.out.String()}, false)
	case "wait": // SECONDS
		for range time.Duration(n(0)) * time.Second / rules.Beat {
			p.tick()
		}
	case "status":
		p.status()
	default:
		p.t.Fatalf("unknown event %q", verb)
	}
}

func (p *player) tick() {
	for name := range p.hellos {
		if !p.frozen[name] {
			p.core.NodeMessage(name, nil)
		}
	}
	for id, beat := range p.beats {
		if beat.GetWaiting() {
			beat.WaitedMs += rules.Beat.Milliseconds()
		}
		p.core.WorkerMessage(id, &proto.WorkerMessage{Message: &proto.WorkerMessage_Heartbeat{Heartbeat: beat}})
	}
	p.core.Tick()
	p.flush()
}

func (p *player) status() {
	s := p.core.Status("")
	for _, n := range s.GetNodes() {
		p.say(fmt.Sprintf("%s is %s, uses %v %s", n.GetInfo().GetName(), rules.StateName(n.GetState()),
			resource.Set(n.GetUsed()), n.GetReason()))
	}
	for _, j := range s.GetJobs() {
		p.say(fmt.Sprintf("%s is %s on %v %s", j.GetId(), j.GetState(), j.GetNodes(), j.GetReason()))
	}
	if s.GetWantedNodes() > 0 {
		p.say(fmt.Sprint("wanted nodes: ", s.GetWantedNodes()))
	}
}

func (p *player) say(line string) {
	if line != "" {
		p.out.WriteString("\t" + strings.TrimSpace(line) + "\n")
	}
}

// flush does the shell's part, with folders that open and close at once.
func (p *player) flush() {
	for p.core.Advance() {
		changes := p.core.Take()
		p.disk.store(p.t, changes)
		for _, a := range changes.Actions {
			switch {
			case a.Open != nil:
				p.core.FolderOpened(a.Job, "", nil)
			case a.Close != nil:
				p.core.FolderClosed(a.Job, FolderSummary{})
			default:
				p.say(describe(a))
			}
		}
	}
}

func describe(a Action) string {
	event := a.Event
	switch {
	case a.Disconnect:
		return a.Node + ": close its stream"
	case a.ToNode.GetLaunch() != nil:
		return fmt.Sprintf("%s: launch %d", a.Node, a.ToNode.GetLaunch().GetWorker())
	case a.ToNode.GetRelease().GetKill():
		return fmt.Sprintf("%s: kill %d", a.Node, a.ToNode.GetRelease().GetWorker())
	case a.ToNode.GetRelease() != nil:
		return fmt.Sprintf("%s: release %d", a.Node, a.ToNode.GetRelease().GetWorker())
	case a.ToNode.GetRejoin():
		return a.Node + ": rejoin"
	case a.ToNode.GetDismiss():
		return a.Node + ": dismiss"
	case a.ToWorker.GetBegin().GetSeat() != nil:
		begin, seat := a.ToWorker.GetBegin(), a.ToWorker.GetBegin().GetSeat()
		return fmt.Sprintf(
			"worker %d: run in generation %d as rank %d, which is %d of %d on node %d, with CPUs %v and GPUs %v",
			a.Worker, a.ToWorker.GetGeneration(),
			begin.GetRank(), seat.GetLocalRank(), seat.GetLocalSize(), seat.GetNodeRank(), seat.GetCpus(),
			seat.GetGpus())
	case a.ToWorker.GetBegin().GetSaveOnly():
		return fmt.Sprintf("worker %d: save in generation %d as rank %d", a.Worker, a.ToWorker.GetGeneration(),
			a.ToWorker.GetBegin().GetRank())
	case a.ToWorker.GetBegin() != nil:
		begin := a.ToWorker.GetBegin()
		return fmt.Sprintf("worker %d: begin generation %d as rank %d on %d threads", a.Worker,
			a.ToWorker.GetGeneration(), begin.GetRank(), begin.GetThreads())
	case a.ToWorker.GetStop():
		return fmt.Sprintf("worker %d: stop", a.Worker)
	case a.ToWorker.GetAbort():
		return fmt.Sprintf("worker %d: abort", a.Worker)
	case a.ToWorker.GetDismiss():
		return fmt.Sprintf("worker %d: dismiss", a.Worker)
	case a.DropLog != 0 || a.ToNode != nil || a.ToWorker != nil || event.GetAccepted() != nil:
		return ""
	case event.GetGroup() != nil:
		return fmt.Sprintf("job %s: generation %d has pids %v", a.Job, event.GetGroup().GetGeneration(),
			event.GetGroup().GetPids())
	case event.GetReport() != nil:
		return fmt.Sprintf("job %s: report %d.%d", a.Job, event.GetReport().GetCommit(), event.GetReport().GetIndex())
	case event.GetDownload() != nil:
		return fmt.Sprintf("job %s: download, ended %v", a.Job, event.GetDownload().GetEnded())
	case event.GetPublished() != nil:
		return fmt.Sprintf("job %s: checkpoint", a.Job)
	case event.GetEnd() != nil:
		return fmt.Sprintf("job %s: %s %s", a.Job, strings.TrimPrefix(event.GetEnd().GetOutcome().String(), "OUTCOME_"),
			event.GetEnd().GetError())
	default:
		return fmt.Sprintf("job %s: %s", a.Job, event.GetNote())
	}
}
