package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/machine"
	"github.com/gyre/gyre/internal/cluster/node"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/compute/gpus"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/internal/sys/pidfile"
)

const (
	// These are in a state folder.
	pidFile     = "gyre.pid"
	filesFolder = "files"

	// joinLimit lets a node be started at the same moment as its head.
	joinLimit = 3 * time.Second
	// exitLimit lets one be started while the last is still exiting.
	exitLimit = time.Second
)

var nodeName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.:@-]*$`)

// startFlags are those of `gyre start`.
type startFlags struct {
	tlsFlags
	head, noAuth, background, ifNeeded, forHead bool
	join, host, advertise                       string
	port                                        int
	state, tokenFile, provider                  string
	tenants                                     string
	name, memory, resources                     string
	cpus, gpus                                  float64
	headTimeout                                 time.Duration
}

func startCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "start --head | --join HOST:PORT",
		Short: "Start a cluster's head, or a node that joins one",
		Long: "Start a cluster's head, or a node that joins one, and stay in the foreground.\n" +
			"On Ctrl-C or SIGTERM, this machine's workers hand their work over first.",
		Example: "  gyre start --head --host 0.0.0.0 --background\n  gyre start --join head:8265 --token-file token",
		Args:    cobra.NoArgs,
	}
	s, f := new(startFlags), command.Flags()
	f.SortFlags = false
	f.BoolVar(&s.head, "head", false, "run the coordinator, and a node")
	f.StringVar(&s.join, "join", "", "run a node of the head at this `address`")
	f.IntVar(&s.port, "dashboard-port", protocol.DefaultPort,
		"the head's one `port`, for clients and nodes; 0 for any that is free")
	f.StringVar(&s.host, "host", "",
		"the `address` to listen on, or 0.0.0.0 for all (default: loopback, or the one that leads to the head)")
	f.StringVar(&s.advertise, "advertise", "", "the `address` at which other machines reach this one (default: --host)")
	f.Func("ports", "the `range` for all other ports that it opens, such as 20000-20999 (default: any)",
		func(text string) error {
			_, _, err := network.ParsePorts(text)
			return errors.Join(err, os.Setenv(network.PortsVar, text))
		})
	f.StringVar(&s.state, "state", "",
		"the `folder` for a head's state and token (default ~/.gyre), or for a node's files")
	f.StringVar(&s.tokenFile, "token-file", "", tokenFileUsage)
	f.BoolVar(&s.noAuth, "no-auth", false, "need no token; only on loopback")
	f.StringVar(&s.name, "name", "", "the node's `name` (default: the machine's)")
	f.Float64Var(&s.cpus, "cpus", machine.CPUs(), "CPUs to offer")
	f.Float64Var(&s.gpus, "gpus", allGPUs, "GPUs to offer")
	f.Lookup("gpus").DefValue = "all that it finds"
	f.StringVar(&s.memory, "memory", "", "memory to offer, as a `size` such as 64GiB (default: all)")
	f.StringVar(&s.resources, "resources", "", "a `list` of other resources to offer, such as ssd=1,licence=4")
	f.DurationVar(&s.headTimeout, "head-timeout", protocol.HeadLimit,
		"how long this machine's workers go on without the head")
	f.StringVar(&s.provider, "provider", "", "a cluster `file` whose provider adds nodes while jobs wait")
	f.StringVar(&s.tenants, "tenants", "", "a `file` that gives tenants their own tokens and quotas")
	s.add(f)
	f.BoolVar(&s.background, "background", false,
		"return once it is ready, and leave it running with a log in the state folder")
	f.BoolVar(&s.ifNeeded, "if-needed", false, "do nothing if one is running with this state folder")
	f.BoolVar(&s.forHead, "for-head", false, "")
	_ = f.MarkHidden("for-head")
	command.RunE = func(*cobra.Command, []string) error {
		switch {
		case s.head == f.Changed("join"):
			return fault.Inputf("give either --head, or --join and the head's address")
		case s.noAuth && s.tokenFile != "":
			return fault.Inputf("give --no-auth or --token-file, not both")
		case !s.head && (f.Changed("dashboard-port") || s.provider+s.tenants+s.tlsCert+s.tlsKey != "" || s.plainHTTP):
			return fault.Inputf(
				"--dashboard-port, --provider, --tenants, --plain-http and --tls-cert are for a head; " +
					"a node finds the port in --join HOST:PORT")
		case s.port < 0 || s.port > math.MaxUint16:
			return fault.Inputf("--dashboard-port is %d; it must be from 0 to %d", s.port, math.MaxUint16)
		}
		return s.run()
	}
	return command
}

func (s *startFlags) run() error {
	ready := takeReadyPipe()
	// or ps would call a copy of this program "exe"
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0)
	agent, err := s.node()
	if err != nil {
		return err
	}
	if s.state == "" && (s.head || s.background) {
		if s.state, err = auth.Home(); err != nil {
			return fmt.Errorf("%w; give --state", err)
		} else if !s.head {
			s.state = filepath.Join(s.state, "nodes", agent.Name)
		}
	}
	if s.state != "" {
		if s.state, err = filepath.Abs(s.state); err == nil {
			err = os.MkdirAll(s.state, 0o700)
		}
		if err != nil {
			return fault.Inputf("making the state folder: %w", err)
		}
	}
	if s.background && ready == nil {
		return background(s.state)
	}
	if agent.Files = cacheFolder(); s.state != "" {
		agent.Files = filestore.Store(filepath.Join(s.state, filesFolder))
	}
	if s.state != "" && !s.forHead {
		lock, err := s.lock()
		if lock == nil {
			return err
		}
		defer func() { _ = lock.Close() }()
	}

	leave, restoreSignals := untilSignal()
	defer restoreSignals()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a log that nobody reads is no reason to end
	if s.head {
		return s.runHead(leave, agent, ready)
	}
	return s.runNode(leave, agent, ready)
}

// lock claims the state folder. It returns neither a file nor an error if there is nothing to do.
func (s *startFlags) lock() (*os.File, error) {
	path := filepath.Join(s.state, pidFile)
	ctx, cancel := context.WithTimeout(context.Background(), exitLimit)
	defer cancel()
	lock, err := pidfile.Await(ctx, path, 0)
	switch pid, _ := pidfile.Holder(path); {
	case errors.Is(err, context.DeadlineExceeded) && s.ifNeeded:
		fmt.Fprintf(os.Stderr, "already running, as process %d\n", pid)
		return nil, nil
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fault.Inputf(
			"process %d is already running with the state in %s; stop it, or give this one its own --state", pid,
			s.state)
	case err == nil:
		err = pidfile.Sign(lock, os.Getpid(), "")
	}
	if err != nil {
		return nil, fmt.Errorf("locking the state folder: %w", err)
	}
	return lock, nil
}

func cacheFolder() filestore.Store {
	if dir, err := os.UserCacheDir(); err == nil {
		return filestore.Store(filepath.Join(dir, "gyre", filesFolder))
	}
	return ""
}

// node checks the flags that describe this machine.
func (s *startFlags) node() (agent node.Config, err error) {
	hostname, _ := os.Hostname()
	agent = node.Config{Name: s.name, Patience: s.headTimeout, Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	if s.name == "" {
		if agent.Name = "node"; nodeName.MatchString(hostname) {
			agent.Name = hostname
		}
	}
	offer := resource.Set{resource.CPU: s.cpus, resource.Memory: machine.Resources()[resource.Memory]}
	ok := true
	if s.memory != "" {
		offer[resource.Memory], ok = resource.ParseSize(s.memory)
	}
	switch {
	case !nodeName.MatchString(agent.Name) || len(agent.Name) > 253:
		return agent, fault.Inputf("%q cannot name a node; use up to 253 letters, digits and marks of _.:@-",
			agent.Name)
	case !ok || offer[resource.Memory] > 0 && offer[resource.Memory] < 1e6:
		return agent, fault.Inputf("--memory is %q; it must be a size such as 64GiB, of at least 1MB", s.memory)
	case s.headTimeout <= 0:
		return agent, fault.Inputf("--head-timeout must be more than 0")
	case s.resources != "":
		more, err := resource.Parse(s.resources)
		if err != nil {
			return agent, err
		}
		maps.Copy(offer, more)
	}
	if err := s.offerGPUs(&agent, offer); err != nil {
		return agent, err
	}
	if agent.Resources, err = resource.Clean(offer); err != nil {
		return agent, err
	}
	for _, host := range []*string{&s.host, &s.advertise} {
		if *host != "" {
			if *host, err = network.Resolve(strings.Trim(*host, "[]")); err != nil {
				return agent, fault.Inputf("--host and --advertise take an IP address or a name, with no port: %w", err)
			}
		}
	}
	if network.IsAny(s.advertise) {
		return agent, fault.Inputf("--advertise must be one address, not %s", s.advertise)
	}
	agent.Host, agent.Advertise = s.host, s.advertise
	return agent, nil
}

const allGPUs = -1

// offerGPUs takes those that NVML finds or, where it finds none, any number that is declared.
func (s *startFlags) offerGPUs(agent *node.Config, offer resource.Set) error {
	wanted, given := offer[resource.GPU]
	if !given {
		wanted = s.gpus
	}
	if offer[resource.GPU] = wanted; wanted == 0 {
		return nil
	}
	found, _ := gpus.Find() // `gyre doctor` says why there are none
	if wanted == allGPUs {
		wanted = float64(found.Len())
	}
	if offer[resource.GPU] = wanted; found == nil {
		return nil
	} else if !(wanted >= 0 && wanted <= float64(found.Len())) || wanted != math.Trunc(wanted) {
		return fault.Inputf("--gpus is %v; it must be a whole number up to %d, which this machine has", wanted,
			found.Len())
	}
	agent.GPUs = found.Part(0, int(wanted))
	return nil
}

func (s *startFlags) runNode(leave context.Context, agent node.Config, ready *os.File) (err error) {
	if agent.Head, err = client.ParseAddress(s.join); err != nil {
		return err
	}
	if agent.Files == "" {
		return fault.Inputf("there is no home folder to keep jobs' programs in; give --state")
	}
	if agent.Token = auth.Public; !s.noAuth {
		if agent.Token, err = auth.Given(s.tokenFile); err != nil {
			return err
		}
	} else if !network.IsLoopback(network.Host(agent.Head)) {
		return fault.Inputf("--no-auth is only for loopback, and the head is at %s", agent.Head)
	}
	if agent.Leave = leave.Done(); s.forHead {
		return runSuccessor(agent)
	}
	given := agent.Token
	for began := time.Now(); ; protocol.Pause(leave) {
		if agent.Token, err = client.FindToken(leave, agent.Head, given); !errors.Is(err, syscall.ECONNREFUSED) ||
			time.Since(began) > joinLimit {
			break
		}
	}
	if err != nil {
		return err
	}
	agent.Ready = func(name string) {
		fmt.Fprintf(os.Stderr, "node %s is ready: it has joined %s, and offers %v\n", name, agent.Head,
			resource.Set(agent.Resources))
		sayReady(ready)
	}
	if err = node.Run(context.Background(), agent); err == nil {
		fmt.Fprintln(os.Stderr, "the node has left the cluster")
	}
	return err
}
