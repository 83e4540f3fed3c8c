package httpapi

import (
	"bufio"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/jobs"
)

// details is a job as Ray's clients read it.
type details struct {
	Type string `json:"type"`
	// On Ray's routes these four are about a driver of Ray core, and so null.
	JobID        *string   `json:"job_id"`
	DriverInfo   *struct{} `json:"driver_info"`
	AgentAddress *string   `json:"driver_agent_http_address"`
	DriverNode   *string   `json:"driver_node_id"`
	jobs.Job
}

func detailsOf(j coordinator.Job) details {
	command, progress := j.Spec.GetCommand(), j.GetProgress()
	d := details{Type: "SUBMISSION", Job: jobs.Job{
		ID: j.GetId(), Status: jobs.Status(j.GetState()),
		Entrypoint: cmp.Or(j.Spec.GetTitle(), command.GetEntrypoint(), "function "+j.GetFunction()),
		Message:    message(j), StartTime: j.GetSubmittedMs(),
		Metadata: command.GetMetadata(), RuntimeEnv: json.RawMessage(cmp.Or(command.GetRuntimeEnv(), "{}")),
		TenantID: j.GetTenant(), Namespace: j.GetNamespace(), ParentID: j.GetParent(), Priority: int(j.GetPriority()),
		Nodes:   append([]string{}, j.GetNodes()...),
		Metrics: j.LastReport.GetMetrics(), Checkpoint: j.GetCheckpoint(), WeightsSHA256: j.End.GetWeightsSha256(),
		Outputs: outputsOf(j),
		Progress: jobs.Progress{
			Step: progress.GetStep(), TotalSteps: progress.GetTotalSteps(), Rows: progress.GetRows(),
			Epoch: max(j.LastReport.GetEpoch(), j.End.GetEpochs()), Generation: j.GetGeneration(),
		},
	}}
	if d.Metadata == nil {
		d.Metadata = map[string]string{}
	}
	if j.End == nil {
		return d
	}
	if chosen := j.End.GetChosen(); chosen != nil {
		d.Metrics, d.WeightsSHA256 = chosen.GetMetrics(), chosen.GetWeightsSha256()
	}
	if d.EndTime = new(j.GetEndedMs()); j.End.ExitCode != nil {
		d.ExitCode = new(int(j.End.GetExitCode()))
	}
	if len(j.End.GetMetrics()) > 0 {
		d.Metrics = j.End.GetMetrics()
	}
	switch {
	case d.Status != jobs.Failed:
	case j.End.GetSetupFailed():
		d.ErrorType = new("RUNTIME_ENV_SETUP_FAILURE")
	case j.GetGeneration() == 0:
		d.ErrorType = new("JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE")
	case d.ExitCode == nil && command != nil:
		d.ErrorType = new("JOB_SUPERVISOR_ACTOR_DIED")
	default:
		if d.ErrorType = new("JOB_ENTRYPOINT_COMMAND_ERROR"); len(command.GetReplicas()) > 0 {
			d.ExitCode = new(1) // as TorchX's driver would have
		}
	}
	return d
}

// outputsOf sums the outputs of all the nodes of a job.
func outputsOf(j coordinator.Job) (o jobs.Outputs) {
	for _, part := range j.Outputs {
		if part.GetLeft() != "" {
			o.Left = append(o.Left, part.GetLeft())
		} else {
			o.Files, o.Bytes = o.Files+part.GetFiles(), o.Bytes+part.GetBytes()
		}
	}
	return o
}

func message(j coordinator.Job) string {
	text := cmp.Or(j.GetReason(), map[jobs.Status]string{
		jobs.Pending: "it is starting", jobs.Running: "it is running", jobs.Succeeded: "it has succeeded",
	}[jobs.Status(j.GetState())])
	for _, left := range outputsOf(j).Left {
		text += "; " + left
	}
	if last := j.End.GetLastLines(); strings.TrimSpace(last) != "" {
		text += "; its last lines:\n" + last
	}
	return text
}

func getJob(c route.Call) error {
	j, err := c.Job(c.JobID())
	if err != nil {
		return err
	}
	return route.Reply(c, detailsOf(j))
}

func allDetails(c route.Call) []details {
	all, query := []details{}, c.URL.Query()
	for _, j := range c.Jobs() {
		if (!query.Has("tenant_id") || query.Get("tenant_id") == j.GetTenant()) &&
			(!query.Has("namespace") || query.Get("namespace") == j.GetNamespace()) {
			all = append(all, detailsOf(j))
		}
	}
	return all
}

// listJobs writes a job at a time, since all of them may be large.
func listJobs(c route.Call) error {
	c.Writer.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(c.Stream(), 64<<10)
	_ = out.WriteByte('[') // Flush has the error
	for i, d := range allDetails(c) {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_ = abortOn(json.NewEncoder(out).Encode(d))
	}
	_, _ = out.WriteString("]\n")
	return abortOn(out.Flush())
}

func stopJob(c route.Call) error {
	live, err := c.Stop(c.Context(), c.JobID())
	if err != nil {
		return err
	}
	return route.Reply(c, map[string]bool{"stopped": live})
}

func deleteJob(c route.Call) error {
	if err := c.Delete(c.Context(), c.JobID()); err != nil {
		return err
	}
	return route.Reply(c, map[string]bool{"deleted": true})
}
