package pybridge

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gyre/gyre/internal/sys/atomicfile"
	"github.com/gyre/gyre/jobs"
)

// checkpointCopies copies each of a job's checkpoints from the head to a folder.
type checkpointCopies struct {
	client   *jobs.Client
	job, dir string
	last     string // the path on the head of the last that was copied
}

// take copies the job's last checkpoint, which is at a path on the head, and returns the copy. It returns "" if it has
// done so before.
func (c *checkpointCopies) take(ctx context.Context, path string) (string, error) {
	if path == c.last {
		return "", nil
	}
	to := filepath.Join(c.dir, filepath.Base(path))
	if err := linkTree(to, path); err != nil { // the head has another disk
		_ = os.RemoveAll(to)
		if err := c.client.LatestCheckpoint(ctx, c.job, to); err != nil {
			return "", err
		}
	}
	c.last = path
	return to, atomicfile.SyncTree(to)
}

func linkTree(to, from string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.Mkdir(filepath.Join(to, name), 0o777)
		}
		return os.Link(filepath.Join(from, name), filepath.Join(to, name))
	})
}
