package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

const maxLiveJobs = 10_000

// Resolve fills in what a new job takes from other jobs: its parent's workspace, environment, secrets, tenant,
// priority and namespace, and the path of the checkpoint to resume from.
func (c *Core) Resolve(viewer string, spec *proto.JobSpec) error {
	if link := spec.GetParent(); link != nil {
		parent, err := c.lookUp(viewer, link.GetJob())
		if err != nil {
			return err
		}
		link.Order, link.Workspace = parent.Order, workspaceOf(parent.spec, parent.Order)
		if spec.GetCommand() != nil {
			inheritRuntimeEnv(spec.GetCommand(), parent.spec.GetCommand())
		} else {
			link.EnvVars = parent.spec.GetCommand().GetEnvVars()
		}
		spec.Tenant = cmp.Or(spec.GetTenant(), parent.spec.GetTenant())
		if spec.GetTenant() == parent.spec.GetTenant() { // another tenant's names would mean other secrets
			spec.Secrets = slices.Concat(spec.GetSecrets(), parent.spec.GetSecrets())
		}
		spec.Priority = cmp.Or(spec.GetPriority(), parent.priority())
		spec.Namespace = cmp.Or(spec.GetNamespace(), parent.spec.GetNamespace())
	}
	return c.resolveResume(viewer, spec.GetCommand())
}

// inheritRuntimeEnv gives a command whatever its parent's runtime_env has and its own lacks.
func inheritRuntimeEnv(command, parent *proto.Command) {
	variables := map[string]string{}
	maps.Copy(variables, parent.GetEnvVars())
	maps.Copy(variables, command.GetEnvVars())
	command.EnvVars, command.Modules = variables, slices.Concat(command.GetModules(), parent.GetModules())
	command.WorkingDir = cmp.Or(command.GetWorkingDir(), parent.GetWorkingDir())
	command.Pip = cmp.Or(command.GetPip(), parent.GetPip())
}

func (c *Core) resolveResume(viewer string, command *proto.Command) error {
	if command.GetResumeFrom() == "" {
		return nil
	}
	var why string
	switch earlier, err := c.lookUp(viewer, command.GetResumeFrom()); {
	case err != nil:
		why = "there is no such job"
	case earlier.Phase != ended:
		why = fmt.Sprintf("it is %s; stop it, or wait for its end", earlier.state())
	case !earlier.isCommand():
		why = "it is a training job, which gyre train --resume goes on with"
	case earlier.Checkpoint == "":
		why = "its script reported no checkpoint"
	default:
		command.ResumeFrom = earlier.Checkpoint
		return nil
	}
	return errorf(Invalid, "cannot resume from job %q: %s", command.GetResumeFrom(), why)
}

// Submit adds a job, and keeps its spec. diskFull says why the head has no disk space for new jobs, or is nil.
func (c *Core) Submit(spec *proto.JobSpec, diskFull error) error {
	if err := c.checkLimits(spec, diskFull); err != nil {
		return err
	}
	j := newJob(spec, &proto.JobRecord{Order: c.nextID(), SubmittedMs: c.now})
	c.jobs[j.id] = j
	c.index.add(j)
	c.setPhase(j, claiming)
	c.linkToParent(j)
	if j.parent != nil && (j.parent.stopping() || j.parent.Phase == ending) {
		c.stopChildren(j.parent)
	}
	return nil
}

func (c *Core) checkLimits(spec *proto.JobSpec, diskFull error) error {
	id, tenant := spec.GetId(), spec.GetTenant()
	// A caller that retries must hear that its job exists, even from a full head. A replica stores nothing.
	if c.find(id) == nil && spec.GetFunction() != rules.Replica {
		if diskFull != nil {
			return errorf(Exhausted, "the head takes no new job: %v; %s", diskFull, howToFree)
		} else if err := c.checkRetention(); err != nil {
			return err
		}
	}
	_, deleting := c.pending.jobs[id] // the store must delete the old job first
	switch most := c.tenants[tenant].MaxJobs; {
	case c.find(id) != nil || deleting:
		return errorf(AlreadyExists, "there is a job %s already", id)
	case c.tenants[tenant].HasToken && spec.GetPriority() > c.tenants[tenant].MaxPriority:
		return errorf(Invalid, "the priority is %d, and the max_priority of tenant %s is %d",
			spec.GetPriority(), tenant, c.tenants[tenant].MaxPriority)
	case c.closing:
		return errorf(WrongState, "the cluster is stopping")
	case len(c.jobs) >= maxLiveJobs:
		return errorf(Exhausted, "the cluster has %d jobs, which is its limit", maxLiveJobs)
	case c.index.specBytes >= maxSpecBytes:
		return errorf(Exhausted, "the settings of the cluster's jobs take %d MiB, which is its limit", maxSpecBytes>>20)
	case most > 0 && c.index.ofTenant[tenant] >= most:
		return errorf(Exhausted, "tenant %s has %d jobs that wait or run, which is its limit", tenant, most)
	}
	return nil
}

// Files returns the names of the uploads that a job needs.
func Files(spec *proto.JobSpec) []string {
	names := slices.Concat([]string{spec.GetProgram(), spec.GetSeed()}, spec.GetFiles(),
		rules.Packages(workspaceOf(spec, 0)))
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// FilesInUse returns the names of the uploads that live jobs need.
func (c *Core) FilesInUse() (names []string) {
	for _, j := range c.jobs {
		names = append(names, Files(j.spec)...)
	}
	return names
}
