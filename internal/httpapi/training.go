package httpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer/declared"
	"github.com/gyre/gyre/jobs"
)

// modelsFolder, in the state folder, has the runs of the declared jobs that name no folder. Nothing removes them.
const modelsFolder = "models"

// train submits a declared job as a client on the head's machine would.
func (s *server) train(c route.Call) error {
	text, err := c.JSONObject()
	if err != nil {
		return err
	}
	job, err := gyre.ParseJob(text)
	if err != nil {
		return err
	} else if job.Address != "" {
		return fault.Inputf("a job that is sent to a head runs there, so it takes no address")
	}
	c.Audit.TargetTenant = cmp.Or(job.TenantID, c.Tenant)
	if job.TenantID, err = c.Owner(job.TenantID); err != nil {
		return err
	}
	if err := confine(job, s.Tenants[c.Tenant]); err != nil {
		return err
	}
	if !job.Resume {
		job.StoragePath = cmp.Or(job.StoragePath,
			filepath.Join(s.Dir, modelsFolder, time.Now().Format("20060102-150405-")+strings.ToLower(rand.Text()[:8])))
	}
	job.Address, job.Detach = s.Local, true
	ctx := declared.Confine(s.Audited(c.Context()), s.Tenants[c.Tenant])
	result, err := gyre.Train(ctx, job, gyre.WithToken(s.Token))
	if c.Audit.Target = result.JobID; err != nil {
		_ = c.Delete(c.Context(), result.JobID) // a refusal leaves no job, though the head may have recorded one
		return err
	}
	return route.Reply(c, map[string]string{"job_id": result.JobID})
}

// confine keeps a tenant that may run only declared jobs to its own folders, and to the CPUs that it asks for.
func confine(job gyre.Job, t tenant.Tenant) error {
	for _, path := range jobspec.Paths(job, false) {
		if !t.MayName(path) {
			return route.Errorf(http.StatusForbidden, "%q is not inside the folders that this tenant may name", path)
		}
	}
	if cpus, given := job.ResourcesPerWorker[resource.CPU]; t.DeclaredOnly && given &&
		cpus < float64(max(1, job.Threads)) {
		return route.Errorf(http.StatusForbidden, "this tenant's workers must have a CPU for each thread")
	}
	return nil
}

func getTraining(c route.Call) error {
	j, err := c.Job(c.JobID())
	if err != nil {
		return err
	}
	d := detailsOf(j)
	d.JobID = &d.ID
	return route.Reply(c, d)
}

func getCheckpoint(c route.Call) error {
	latest, err := strconv.ParseBool(cmp.Or(c.FormValue("latest"), "false"))
	if err != nil {
		return fault.Inputf("latest must be true or false")
	}
	pack, err := c.PackCheckpoint(c.Context(), c.JobID(), latest)
	if err != nil {
		return err
	}
	c.Writer.Header().Set("Content-Type", "application/zip")
	return abortOn(pack(c.Stream()))
}

func getOutputs(c route.Call) error {
	pack, err := c.PackOutputs(c.JobID())
	if err != nil {
		return err
	}
	c.Writer.Header().Set("Content-Type", "application/zip")
	return abortOn(pack(c.Stream()))
}

// confirmDownload returns the handler by which a client confirms that it has stored a download. Sending does not prove
// that.
func confirmDownload(record func(coordinator.View, string) error) route.Handler {
	return func(c route.Call) error {
		if err := record(c.View, c.JobID()); err != nil {
			return err
		}
		return route.Reply(c, struct{}{})
	}
}

// reportsWait is how long a request for reports waits for one.
const reportsWait = 20 * time.Second

func getReports(c route.Call) error {
	var page struct {
		Reports []jobs.Report `json:"reports"`
		Next    uint64        `json:"next"`
		Ended   bool          `json:"ended"`
	}
	var err error
	if page.Next, err = strconv.ParseUint(cmp.Or(c.FormValue("after"), "0"), 10, 64); err != nil {
		return fault.Inputf("after must be the number that the last reply gave as next")
	}
	ctx, cancel := context.WithTimeout(c.Context(), reportsWait)
	defer cancel()
	events, err := c.Events(ctx, c.JobID(), page.Next)
	if err != nil && ctx.Err() == nil {
		return err
	}
	page.Reports = []jobs.Report{}
	for _, e := range events {
		if page.Next, page.Ended = e.GetNumber(), e.GetEnd() != nil; e.GetReport() != nil {
			r := e.GetReport()
			page.Reports = append(page.Reports,
				jobs.Report{Step: r.GetProgress().GetStep(), Epoch: r.GetEpoch(), Metrics: r.GetMetrics()})
		}
	}
	return route.Reply(c, page)
}
