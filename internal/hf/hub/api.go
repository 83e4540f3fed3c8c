package hub

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
)

const (
	maxAnswerBytes = 64 << 20
	maxPages       = 200 // of 1,000 files
)

var nextPage = regexp.MustCompile(`<([^>]+)>\s*;\s*rel="?next"?`)

// ask decodes an answer of the hub's API, and returns the address of its next page, or "". A caller that can do without
// the answer gets one attempt.
func (c *Client) ask(ctx context.Context, address string, optional bool, answer any) (next string, err error) {
	if c.offline {
		return "", errOffline
	}
	read := func(r *http.Response) error {
		text, err := io.ReadAll(io.LimitReader(r.Body, maxAnswerBytes))
		if err != nil {
			return err
		} else if json.Unmarshal(text, answer) != nil {
			return c.notAHub()
		}
		if link := nextPage.FindStringSubmatch(r.Header.Get("Link")); link != nil {
			page, err := r.Request.URL.Parse(link[1])
			if err != nil {
				return c.notAHub()
			}
			// A mirror may pass on the link of the hub behind it, so only the cursor is taken.
			own := *r.Request.URL
			own.RawQuery = page.RawQuery
			next = own.String()
		}
		return nil
	}
	attempts := 0
	err = c.retries.Do(ctx, func(err error) bool {
		attempts++
		return errors.Is(err, ErrUnavailable) && !optional && attempts < maxAttempts
	}, func() error { return c.get(ctx, address, 0, c.askTimeout, read) })
	return next, err
}

func (c *Client) notAHub() error {
	return fault.Inputf("%s does not answer as a Hugging Face Hub does; check HF_ENDPOINT and any proxy",
		c.endpoint.Host)
}

func (c *Client) api(m Model, route string) string {
	return c.endpoint.String() + "/api/models/" + m.repo + "/" + route + "/" + url.PathEscape(m.revision)
}

// pin returns the model at the commit that its revision names. If the hub does not say, it is the commit that the
// revision named when it was last asked.
func (c *Client) pin(ctx context.Context, m Model) (Model, error) {
	if m.Pinned() {
		return m, nil
	}
	folder := c.folderOf(m)
	known := Model{m.repo, folder.ref(m.revision)}
	var answer struct {
		SHA string `json:"sha"`
	}
	_, err := c.ask(ctx, c.api(m, "revision"), known.Pinned(), &answer)
	now := Model{m.repo, answer.SHA}
	switch {
	case err != nil && known.Pinned() && ctx.Err() == nil && !errors.Is(err, errNoRevision):
		return known, nil
	case err != nil:
		return m, err
	case !now.Pinned():
		return m, c.notAHub()
	case now != known:
		folder.setRef(m.revision, now.revision)
	}
	return now, nil
}

// list asks for the files of a pinned model.
func (c *Client) list(ctx context.Context, m Model, optional bool) (tree, error) {
	files := tree{}
	address := c.api(m, "tree") + "?recursive=true&expand=false"
	for pages := 0; address != ""; pages++ {
		if pages == maxPages {
			return nil, fault.Inputf("the list of its files has more than %d pages", maxPages)
		}
		var page []struct {
			Type, Path, OID, XetHash string
			Size                     int64
			LFS                      struct {
				OID  string
				Size int64
			}
		}
		var err error
		if address, err = c.ask(ctx, address, optional, &page); err != nil {
			return nil, err
		}
		for _, e := range page {
			if strings.HasPrefix(e.LFS.OID, "*") { // the hub hides the hashes of files that it would not serve
				return nil, c.gated()
			} else if e.Type == "file" {
				files[e.Path] = file{e.Size, e.OID, e.LFS.OID, e.LFS.Size, e.XetHash}
			}
		}
	}
	if !files.valid() {
		return nil, fault.Inputf("%s lists a file with a name, size or hash that cannot be right", c.endpoint.Host)
	}
	return files, nil
}
