package gyre

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/launch"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/proto"
	"github.com/gyre/gyre/worker"
)

const (
	defaultKeep        = 2
	defaultMaxRestarts = 5
	defaultStepTimeout = 10 * time.Minute

	maxThreads = 1024
	maxCount   = 1 << 30
)

// A Strategy says how a job's workers share its training.
type Strategy = worker.Strategy

// RunConfig says where and how a function runs. The zero value is one worker, and no checkpoints.
type RunConfig struct {
	// NumWorkers is the number of worker processes, up to 1,024. 0 means 1 or, under a launcher such
	// as srun or torchrun, one for each of its processes.
	NumWorkers int
	// MinWorkers, if it is set, lets the job shrink to so many when a cluster has no room for more,
	// and grow back. That changes the result by float rounding.
	MinWorkers int
	// Threads is the number of cores that each computes on. 0 means the CPUs in Resources or, without
	// them, one on a cluster and a share of the machine's elsewhere.
	Threads int
	// Strategy divides the model among the workers, or lets them take steps without each other.
	Strategy Strategy
	// Transport is "auto" (the default), for shared memory within a host and TCP between hosts, or "tcp" or "grpc".
	Transport string
	// Plaintext leaves what workers send each other unencrypted, as in [allreduce.Config].
	Plaintext bool
	// StoragePath is the run's folder, where its checkpoints go: on this machine, or in a bucket.
	StoragePath string
	// Resume goes on from the folder's latest checkpoint, if it has one. Without it, a folder that
	// holds checkpoints is refused.
	Resume bool
	// Keep is the number of best checkpoints that are kept besides the latest. 0 means 2, and a
	// negative number none.
	Keep int
	// MaxRestarts bounds how often lost workers are replaced between one checkpoint and the next.
	// 0 means 5, and a negative number never.
	MaxRestarts int
	// StepTimeout is the longest that a rank waits for another in a collective. 0 means 10 minutes.
	StepTimeout time.Duration

	// Address is that of a cluster's head, such as "http://10.0.0.1:8265". Without it the job runs on
	// a launcher's processes if this is one, or else at GYRE_ADDRESS if that is set, or else on this
	// machine. "local" always means this machine.
	Address string
	// Detach returns as soon as the cluster has accepted the job, with only a JobID for [Attach].
	Detach bool
	// Resources are what each worker needs of its node: "CPU", "GPU", "memory" in bytes, and any that
	// the nodes were started with. On a cluster, CPU is by default the number of threads.
	Resources map[string]float64
	// Placement is "pack" (the default), for as few nodes as possible, or "spread".
	Placement string
	// Priority, from -100 to 100, lets the job go before others on a cluster, and take workers from them.
	Priority int
	// TimeLimit, unless it is 0, makes the job save and stop once it has had workers for this long.
	TimeLimit time.Duration
	// Secrets names some of the tenant's secrets on a cluster. Each worker gets them as variables of those names.
	Secrets []string
	// Tenant names whose job it is. A cluster's queue is fair between tenants, by their weights.
	Tenant string
	// Namespace is a label that groups a cluster's jobs.
	Namespace string
	// Inputs are the paths, globs or URLs that every worker will read. A node that does not find one is
	// named before training begins.
	Inputs []string
}

// submission checks c, fills in its defaults, and finds where the job is to run.
func (c RunConfig) submission() (s launch.Submission, err error) {
	if s.Target, err = launch.FindTarget(c.Address); err != nil {
		return s, err
	}
	if s.Group != nil {
		c.NumWorkers, c.Placement = cmp.Or(c.NumWorkers, s.Group.Size), cmp.Or(c.Placement, "spread")
	}
	c.NumWorkers = cmp.Or(c.NumWorkers, max(c.MinWorkers, 1))
	resources, err := resource.Clean(c.Resources)
	if err := cmp.Or(err, c.check(s.Target),
		within("CPU", int(math.Ceil(resources[resource.CPU])), maxThreads)); err != nil {
		return s, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return s, fmt.Errorf("finding the working directory: %w", err)
	}
	if s.IsPrivate() {
		c.Inputs = nil // reading them gives a better error
	}
	for _, text := range slices.Concat([]string{dir, c.StoragePath}, c.Inputs) {
		if !utf8.ValidString(text) {
			return s, fault.Inputf("%q must be named in UTF-8", text)
		}
	}
	for _, path := range append([]string{c.StoragePath}, c.Inputs...) {
		if err := storage.Check(path); err != nil { // before a secret in it can reach the head's disk
			return s, err
		}
	}

	cpus, given := resources[resource.CPU]
	c.Threads = cmp.Or(c.Threads, int(math.Ceil(cpus)))
	if s.Address == "" {
		delete(resources, resource.CPU) // these cores are the job's alone, to share as it likes
	} else if c.Threads = max(c.Threads, 1); !given {
		resources[resource.CPU] = float64(c.Threads)
	}
	count := func(n, otherwise int) int32 { return int32(min(max(cmp.Or(n, otherwise), 0), maxCount)) }
	s.Spec = &proto.JobSpec{
		Id: "job-" + strings.ToLower(rand.Text()[:10]), Tenant: c.Tenant, Namespace: c.Namespace, Parent: s.Parent(dir),
		Detached: c.Detach, Priority: int32(c.Priority), TimeLimitMs: rules.CeilMs(c.TimeLimit), Secrets: c.Secrets,
		Workers: int32(c.NumWorkers), MinWorkers: count(c.MinWorkers, c.NumWorkers), Threads: int32(c.Threads),
		Resources: resources, Spread: c.Placement == "spread", Plaintext: c.Plaintext,
		GrpcOnly: c.Transport == "grpc", TcpOnly: c.Transport == "tcp",
		WorkingDir: dir, Inputs: c.Inputs, StoragePath: c.StoragePath, Resume: c.Resume,
		Keep: count(c.Keep, defaultKeep), MaxRestarts: count(c.MaxRestarts, defaultMaxRestarts),
		StepTimeoutMs: cmp.Or(c.StepTimeout, defaultStepTimeout).Milliseconds(),
	}
	if c.Strategy != (Strategy{}) {
		s.Spec.Strategy, _ = json.Marshal(c.Strategy) // its numbers are finite
	}
	if s.Group != nil {
		s.Spec.Id, s.Spec.AwaitNodes = launch.GroupJobID, int32(s.Group.Size)
	}
	return s, nil
}

func (c RunConfig) check(v launch.Target) error {
	switch {
	case c.StepTimeout < 0:
		return fault.Inputf("step_timeout is %v; it must be positive", c.StepTimeout)
	case c.TimeLimit < 0:
		return fault.Inputf("time_limit is %v; it must be positive", c.TimeLimit)
	case c.Resume && c.StoragePath == "":
		return fault.Inputf("resume needs the run's folder: give storage_path (--out)")
	case len(c.Secrets) > 0 && v.Address == "":
		return fault.Inputf("secrets are kept by a cluster: give its address (--address)")
	case c.Detach && v.Address == "":
		return fault.Inputf("detach needs a cluster for the job to go on in: give its address (--address)")
	}
	return cmp.Or(
		within("num_workers", c.NumWorkers, rules.MaxWorkers),
		within("min_workers", c.MinWorkers, c.NumWorkers),
		c.Strategy.Check(c.MinWorkers, c.NumWorkers),
		rules.CheckPriority(c.Priority),
		within("threads", c.Threads, maxThreads),
		tenant.CheckName("tenant_id", c.Tenant),
		tenant.CheckName("namespace", c.Namespace),
		jobspec.OneOf("transport", c.Transport, "auto", "tcp", "grpc"),
		jobspec.OneOf("placement", c.Placement, "pack", "spread"),
	)
}

// within checks a count for which 0 means the default.
func within(key string, n, most int) error {
	if n < 0 || n > most {
		return fault.Inputf("%s is %d; it must be from 1 to %d", key, n, most)
	}
	return nil
}
