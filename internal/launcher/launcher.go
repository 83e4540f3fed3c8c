// Package launcher reads the environment in which Slurm, torchrun and their like start the copies
// of one program.
package launcher

import (
	"cmp"
	"hash/crc32"
	"net"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/network"
	"github.com/gyre/gyre/internal/protocol"
)

// PortVar overrides the port of the group's head.
const PortVar = "GYRE_PORT"

// Slurm names no port, so a step takes one of these by its id.
const firstSlurmPort, slurmPorts = 20000, 10000

// A Group is the processes that a launcher has started. That of rank 0 is the head.
type Group struct {
	Rank, Size int
	Host, Port string // the head's
	// Local is the number of them that share this one's cores.
	// LocalRank is this one's place among them.
	Local, LocalRank int
	// OneMachine is set if none needs more than loopback.
	OneMachine bool
	// ID tells the group from others that have the same token.
	ID string
}

// Address is where this process finds the head.
func (g *Group) Address() string {
	if g.OneMachine {
		return net.JoinHostPort(network.Loopback, g.Port)
	}
	return net.JoinHostPort(g.Host, g.Port)
}

// reader keeps the first error of a number of variables.
type reader struct {
	get func(string) string
	err error
}

func (r *reader) number(name string, least, most, otherwise int) int {
	text := strings.TrimSpace(r.get(name))
	n, err := strconv.Atoi(text)
	switch {
	case text == "" && otherwise >= 0:
		return otherwise
	case (err != nil || n < least || n > most) && r.err == nil:
		r.err = fault.Inputf("the launcher's %s is %q; it must be a number from %d to %d", name, text, least, most)
	}
	return n
}

const required = -1

// Detect returns the group that this process is one of, or nil if it is alone. torchrun's variables
// come first, since srun may be what started torchrun.
func Detect(getenv func(string) string) (*Group, error) {
	r := &reader{get: getenv}
	var g *Group
	port := 0
	switch {
	case getenv("WORLD_SIZE") != "" && getenv("RANK") != "":
		g, port = r.torch()
	case getenv("SLURM_STEP_NUM_TASKS") != "" && getenv("SLURM_PROCID") != "": // srun, and not just a batch script
		g, port = r.slurm()
	case getenv("WORLD_SIZE") != "" && getenv("WORLD_SIZE") != "1" && getenv("MASTER_ADDR") != "":
		return nil, fault.Inputf("WORLD_SIZE and MASTER_ADDR are set, but not RANK; set it, or give the address `local` to run alone")
	default:
		return nil, nil
	}
	g.Port = strconv.Itoa(r.number(PortVar, 1, 65535, port))
	switch {
	case r.err != nil:
		return nil, r.err
	case g.Size == 1:
		return nil, nil
	case g.Host == "":
		return nil, fault.Inputf("the launcher has started %d processes, but set no MASTER_ADDR for them to meet at", g.Size)
	case strings.ContainsAny(g.Host, ":/") && net.ParseIP(g.Host) == nil:
		return nil, fault.Inputf("MASTER_ADDR is %q; it must be a host alone, with its port in MASTER_PORT", g.Host)
	}
	return g, nil
}

func (r *reader) torch() (g *Group, port int) {
	g = &Group{Size: r.number("WORLD_SIZE", 1, protocol.MaxWorkers, required), Host: strings.Trim(r.get("MASTER_ADDR"), "[] ")}
	g.Rank = r.number("RANK", 0, g.Size-1, required)
	local := r.number("LOCAL_WORLD_SIZE", 1, g.Size, 0)
	if g.OneMachine = local == g.Size || local == 0 && network.IsLoopback(g.Host); g.OneMachine {
		local = g.Size
	}
	g.Local = max(local, 1)
	g.LocalRank = r.number("LOCAL_RANK", 0, protocol.MaxWorkers, g.Rank%g.Local)
	port = r.number("MASTER_PORT", 1, 65534, 29500)
	if strings.EqualFold(r.get("TORCHELASTIC_USE_AGENT_STORE"), "true") {
		port++ // torchrun's own store has the port
	}
	g.ID = strings.Join([]string{"torch", strconv.Itoa(g.Size), r.get("TORCHELASTIC_RUN_ID")}, " ")
	return g, port
}

func (r *reader) slurm() (g *Group, port int) {
	g = &Group{Size: r.number("SLURM_STEP_NUM_TASKS", 1, protocol.MaxWorkers, required), Local: 1}
	g.Rank = r.number("SLURM_PROCID", 0, g.Size-1, required)
	g.Host = cmp.Or(r.get("MASTER_ADDR"), firstHost(r.get("SLURM_STEP_NODELIST")))
	nodes := r.number("SLURM_STEP_NUM_NODES", 1, g.Size, g.Size)
	if g.OneMachine = nodes == 1; r.err == nil {
		g.Local = (g.Size + nodes - 1) / nodes
	}
	g.LocalRank = r.number("SLURM_LOCALID", 0, protocol.MaxWorkers, g.Rank%g.Local)
	g.ID = strings.Join([]string{"slurm", r.get("SLURM_JOB_ID"), r.get("SLURM_STEP_ID")}, " ")
	return g, r.number("MASTER_PORT", 1, 65535, firstSlurmPort+int(crc32.ChecksumIEEE([]byte(g.ID))%slurmPorts))
}

// firstHost returns the first name of one of Slurm's host lists, such as "rack[1-2]-n[07,09-12],login".
func firstHost(list string) string {
	var host strings.Builder
	for {
		at := strings.IndexAny(list, "[,")
		if at < 0 {
			return host.String() + list
		}
		if host.WriteString(list[:at]); list[at] == ',' {
			return host.String()
		}
		ranges, rest, _ := strings.Cut(list[at+1:], "]")
		host.WriteString(ranges[:strings.IndexAny(ranges+",", ",-")])
		list = rest
	}
}
