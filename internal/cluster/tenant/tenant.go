// Package tenant reads the file that gives tenants their own tokens and quotas.
package tenant

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/yamlfile"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
)

const maxNameBytes, maxWeight = 256, 1000

// A Tenant is one entry of the file.
type Tenant struct {
	ID        string `json:"tenant_id"`
	Token     string `json:"token"`
	TokenFile string `json:"token_file"`
	// PreviousTokenFile holds a token that is still admitted while its users change to the new one.
	PreviousTokenFile string `json:"previous_token_file"`
	// Quota is the most of each named resource that the tenant's workers may hold at once.
	Quota resource.Set `json:"quota"`
	// MaxJobs, unless it is 0, limits the tenant's queued and running jobs.
	MaxJobs int `json:"max_jobs"`
	// Weight is its share of a busy cluster, beside that of other tenants. 0 means 1.
	Weight float64 `json:"weight"`
	// MaxPriority is the highest priority of its jobs, if it has a token.
	MaxPriority int32 `json:"max_priority"`
	// DeclaredOnly limits the tenant to declared training jobs: it may not run commands or programs.
	DeclaredOnly bool `json:"declared_only"`
	// Paths are the folders, or bucket URLs, that the jobs of a DeclaredOnly tenant may name.
	Paths []string `json:"paths"`

	previousToken string
}

// MayName reports whether a tenant's job may read or write at a path, glob or URL. It goes by the
// text, since only the nodes see the files, so a link inside one of the tenant's folders is followed. A model on the hub
// is like a folder in its owner's, and its revisions are like folders in it.
func (t Tenant) MayName(path string) bool {
	path = revisionAsFolder(path)
	return !t.DeclaredOnly || slices.ContainsFunc(t.Paths, func(root string) bool {
		// A URL's settings, which may name another server, must be the folder's own.
		root, settings, _ := strings.Cut(revisionAsFolder(root), "?")
		inside, same := strings.CutSuffix(path, strings.TrimSuffix("?"+settings, "?"))
		rest, below := strings.CutPrefix(inside+"/", strings.TrimSuffix(root, "/")+"/")
		escapes := strings.Contains(rest, "..") || strings.Contains(root, "://") && strings.ContainsAny(rest, "?%#")
		return same && below && !escapes
	})
}

func revisionAsFolder(path string) string {
	if strings.HasPrefix(path, "hf://") {
		return strings.Replace(path, "@", "/@", 1)
	}
	return path
}

// A Set is tenants by their ids. One that it lacks has no token and no limits.
type Set map[string]Tenant

// Tokens returns the tokens of each tenant that has any, with its current one first.
func (s Set) Tokens() map[string][]string {
	tokens := map[string][]string{}
	for id, t := range s {
		if t.Token != "" {
			tokens[id] = []string{t.Token}
		}
		if t.previousToken != "" {
			tokens[id] = append(tokens[id], t.previousToken)
		}
	}
	return tokens
}

// CheckName refuses what cannot be the value of a key such as tenant_id or namespace.
func CheckName(key, name string) error {
	switch {
	case len(name) > maxNameBytes:
		return fault.Inputf("%s has %d bytes; the limit is %d", key, len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fault.Inputf("%s is %q; it must be one line of UTF-8 text", key, name)
	}
	return nil
}

// Read reads a file of the tenants of a cluster that has the given token.
func Read(path, clusterToken string) (Set, error) {
	text, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Tenants []Tenant `json:"tenants"`
	}
	if err := yamlfile.Decode(text, &file); err != nil {
		return nil, fault.Inputf("%s: %w", path, err)
	}
	set, owners := Set{}, map[string]string{clusterToken: "the cluster"}
	for _, t := range file.Tenants {
		err := t.complete(filepath.Dir(path))
		switch _, twice := set[t.ID]; {
		case err != nil:
		case twice:
			err = errors.New("it is listed twice")
		case t.Token != "" && clusterToken == auth.Public:
			err = errors.New("it has a token, which means nothing with --no-auth")
		case t.Token != "" && owners[t.Token] != "":
			err = fmt.Errorf("it has the same token as %s", owners[t.Token])
		case t.previousToken != "" && owners[t.previousToken] != "":
			err = fmt.Errorf("its previous token is that of %s", owners[t.previousToken])
		}
		if err != nil {
			return nil, fault.Inputf("%s: tenant %q: %w", path, t.ID, err)
		}
		set[t.ID], owners[t.Token], owners[t.previousToken] = t, "tenant "+t.ID, "tenant "+t.ID
	}
	return set, nil
}

// complete checks a tenant, and reads its token files, whose paths start from dir.
func (t *Tenant) complete(dir string) (err error) {
	switch {
	case t.ID == "":
		return errors.New("it needs a tenant_id")
	case t.MaxJobs < 0:
		return fmt.Errorf("max_jobs is %d; it cannot be negative", t.MaxJobs)
	case !(t.Weight >= 0 && t.Weight <= maxWeight):
		return fmt.Errorf("weight is %v; it must be more than 0, and at most %v", t.Weight, maxWeight)
	case t.MaxPriority < 0 || t.MaxPriority > rules.MaxPriority:
		return fmt.Errorf("max_priority is %d; it must be from 0 to %d", t.MaxPriority, rules.MaxPriority)
	case t.DeclaredOnly != (len(t.Paths) > 0):
		return errors.New("declared_only and paths, the folders that its jobs may name, go together")
	case slices.ContainsFunc(t.Paths, func(path string) bool {
		return !filepath.IsAbs(path) && !strings.Contains(path, "://")
	}):
		return errors.New("each of its paths must be absolute, or a URL")
	case t.Token != "" && t.TokenFile != "":
		return errors.New("give token or token_file, not both")
	case t.PreviousTokenFile != "" && t.Token == "" && t.TokenFile == "":
		return errors.New("previous_token_file needs a token or a token_file")
	case t.Token != "":
		t.Token, err = auth.Check(t.Token, "the file")
	case t.TokenFile != "":
		t.Token, err = readToken(dir, t.TokenFile)
	}
	if err == nil && t.PreviousTokenFile != "" {
		t.previousToken, err = readToken(dir, t.PreviousTokenFile)
	}
	return errors.Join(err, CheckName("tenant_id", t.ID))
}

func readToken(dir, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	return auth.Read(path)
}
