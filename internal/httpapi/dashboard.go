package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/base/jsonfloat"
	"github.com/gyre/gyre/internal/cluster/audit"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/internal/observe/dashboard"
	"github.com/gyre/gyre/internal/sys/shell"
)

// dashboardRoutes are private to this binary's dashboard, so docs/openapi.yaml leaves them out.
func (s *server) dashboardRoutes() map[string]route.Handler {
	api := new(dashboard.API)
	return map[string]route.Handler{
		"GET " + dashboard.APIPath + "nodes": func(c route.Call) error { return route.Reply(c, s.nodes(c)) },
		dashboard.APIPath: func(c route.Call) error {
			api.Serve(c.Writer, c.Request, source{c.View, s.URL(), c.Audit})
			return nil
		},
	}
}

// A source is what the dashboard shows to one caller.
type source struct {
	view  coordinator.View
	url   string
	audit *audit.Entry
}

func (s source) About() dashboard.About {
	return dashboard.About{Cluster: true, Name: s.url, Tenant: s.view.Tenant}
}

func (s source) Jobs() ([]dashboard.Job, error) {
	all := s.view.Jobs()
	rows := make([]dashboard.Job, 0, len(all))
	for _, j := range slices.Backward(all) {
		rows = append(rows, rowOf(j))
	}
	return rows, nil
}

func rowOf(j coordinator.Job) dashboard.Job {
	return dashboard.Job{
		ID: j.GetId(), Name: j.GetId(), Title: cmp.Or(j.GetEntrypoint(), "function "+j.GetFunction()),
		Status: j.GetState(), Reason: j.GetReason(), Tenant: j.GetTenant(),
		Nodes: j.GetNodes(), Workers: cmp.Or(len(j.GetNodes()), int(j.GetMaxWorkers())),
		Step: j.GetProgress().GetStep(), TotalSteps: j.GetProgress().GetTotalSteps(),
		Started: float64(j.GetSubmittedMs()) / 1000, Ended: float64(j.GetEndedMs()) / 1000,
		Waited:  float64(j.WaitedMs) / 1000,
		Metrics: lastMetrics(j), Params: settingsOf(j.Spec), Checkpoint: j.GetCheckpoint(), Stoppable: j.End == nil,
	}
}

func lastMetrics(j coordinator.Job) dashboard.Metrics {
	if len(j.End.GetMetrics()) > 0 {
		return jsonfloat.Map[jsonfloat.Float](j.End.GetMetrics())
	}
	return jsonfloat.Map[jsonfloat.Float](j.LastReport.GetMetrics())
}

func (s source) Job(id string) (dashboard.Job, error) {
	j, err := s.view.Job(id)
	if err != nil {
		return dashboard.Job{}, dashboardError(id, err)
	}
	row := rowOf(j)
	row.Record = s.view.RecordOf(j)
	if o := outputsOf(j); o.Files > 0 || len(o.Left) > 0 {
		command := shell.Words("gyre", "job", "outputs", id, "FOLDER", "--address", s.url)
		row.Outputs = &dashboard.Outputs{Files: o.Files, Bytes: o.Bytes, Left: o.Left, Command: command}
	}
	return row, nil
}

func (s source) Log(id string, write func([]byte)) error {
	log, err := s.view.Log(id)
	if err != nil {
		return dashboardError(id, err)
	}
	defer log.Close()
	log.SkipToLast(dashboard.TailBytes)
	for log.StopAtPresentEnd(); ; {
		piece, _, err := log.Next()
		if write(piece); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s source) Stop(ctx context.Context, id string) error {
	_, err := s.view.Stop(ctx, id)
	s.audit.Action, s.audit.Target, s.audit.Outcome = "job.stop", id, outcomeOf(err)
	return dashboardError(id, err)
}

func dashboardError(id string, err error) error {
	if status.Code(err) == codes.NotFound {
		return dashboard.NotFound(fmt.Sprintf("there is no job %.300q on this cluster", id))
	}
	return protocol.Plain(err)
}
