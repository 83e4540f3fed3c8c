// Package hub downloads models from the Hugging Face Hub, into the cache that huggingface_hub uses.
//
// A commit's list of files gives each one's size and hash, and never changes. It is cached too, so a pinned model whose
// files are in the cache needs no request.
package hub

import (
	"regexp"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
)

const scheme = "hf://"

var (
	repoPattern     = regexp.MustCompile(`^(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}$`)
	revisionPattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+=,-]*(/[\pL\pN_][\pL\pN_.+=,-]*)*$`)
	tokenPattern    = regexp.MustCompile(`hf_[A-Za-z0-9]{30}`)
	sha1Pattern     = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256Pattern   = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// A Model is a repository at a branch, a tag or a commit. Both parts are safe in a path.
type Model struct{ repo, revision string }

// IsURL reports whether a path begins with hf://.
func IsURL(path string) bool { return strings.HasPrefix(path, scheme) }

// Parse reads hf://OWNER/NAME[@REVISION], in which a few old models need no owner. The revision is main by default. An
// error does not repeat the URL, which may hold a secret.
func Parse(url string) (Model, error) {
	const maxRevisionBytes = 200
	repo, revision, given := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(url, scheme), "/"), "@")
	if !given {
		revision = "main"
	}
	switch {
	case tokenPattern.MatchString(url):
		return Model{}, fault.Inputf(
			"the hf:// URL holds a token, which would be printed and stored with the run; take it out, and set HF_TOKEN",
		)
	case !IsURL(url) || !repoPattern.MatchString(repo) || strings.Contains(repo, "--") || strings.Contains(repo, ".."):
		return Model{}, fault.Inputf("the URL names no model; write it as hf://OWNER/NAME or hf://OWNER/NAME@REVISION")
	case !revisionPattern.MatchString(revision) || len(revision) > maxRevisionBytes:
		return Model{}, fault.Inputf("what follows %s%s@ is not the name of a branch, a tag or a commit", scheme, repo)
	}
	return Model{repo, revision}, nil
}

// Pinned reports whether the revision is a commit's full hash.
func (m Model) Pinned() bool { return sha1Pattern.MatchString(m.revision) }

// Name returns the URL without a revision.
func (m Model) Name() string { return scheme + m.repo }

// String returns the URL with its revision.
func (m Model) String() string { return m.Name() + "@" + m.revision }
