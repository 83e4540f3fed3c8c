package declared

import (
	"context"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/internal/jobspec"
)

type foldersKey struct{}

// Confine holds the jobs that are submitted under the returned context to a tenant's folders. The head checks the paths
// that a job gives. Only its workers learn of those that it takes from a checkpoint.
func Confine(ctx context.Context, t tenant.Tenant) context.Context {
	if !t.DeclaredOnly {
		return ctx
	}
	return context.WithValue(ctx, foldersKey{}, t.Paths)
}

// NewRequest returns that of a job.
func NewRequest(ctx context.Context, j jobspec.Job) Request {
	folders, _ := ctx.Value(foldersKey{}).([]string)
	return Request{Job: j, Folders: folders}
}

// checkFolders refuses the paths that a job has gained since it was given.
func (d *Request) checkFolders(given, complete jobspec.Job) error {
	t := tenant.Tenant{DeclaredOnly: d.Folders != nil, Paths: d.Folders}
	for _, path := range jobspec.Paths(complete, false) {
		if !t.MayName(path) && !slices.Contains(jobspec.Paths(given, false), path) {
			return fault.Inputf("the job's checkpoint names %.200q, which is not inside the folders that this tenant "+
				"may name", path)
		}
	}
	return nil
}
