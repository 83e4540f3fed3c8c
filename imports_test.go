package gyre_test

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// mayReach has the public packages that each public one may import, directly or through others.
var mayReach = map[string]string{
	"model": "", "data": "", "checkpoint": "", "proto": "", "python": "", "jobs": "proto checkpoint",
	"bucket/s3": "", "bucket/gs": "", "bucket/azblob": "",
	"predict":     "model data checkpoint",
	"allreduce":   "proto",
	"coordinator": "proto checkpoint",
	"worker":      "proto python allreduce model data checkpoint",
	".":           "proto python allreduce model data checkpoint coordinator worker predict",
	"tune":        "proto python allreduce model data checkpoint coordinator worker jobs predict .",
	"serve":       "proto python allreduce model data checkpoint coordinator worker jobs predict .",
}

// The rules below name a package with all that is under it.
const (
	clusterLibraries = "google.golang.org/grpc github.com/hashicorp github.com/NVIDIA github.com/prometheus expvar"
	cloudSDKs        = "github.com/aws github.com/Azure cloud.google.com"
	inputKinds       = "data/internal/tabular data/internal/image data/internal/text data/internal/graph"
	backEnds         = "model/internal/cpu model/internal/gpu"
)

// neverLinks has what some packages may not import, even through others.
var neverLinks = map[string]string{
	"predict model data checkpoint internal/hf internal/jobspec":         clusterLibraries,
	"internal/trainer/kinds internal/trainer/net internal/trainer/trees": clusterLibraries,
	"internal/base internal/sys internal/compute/kernel":                 "proto checkpoint data model",
	"coordinator internal/cluster internal/launch internal/observe":      "gorgonia.org data worker",
	"data/internal/format":                    inputKinds + " data/internal/input data/internal/schema",
	"data/internal/image data/internal/text":  "data/internal/tabular data/internal/graph",
	"model/internal/ops":                      backEnds + " model/internal/ir model/internal/passes",
	"model/internal/ir model/internal/passes": backEnds,
	"worker/internal/command":                 "gorgonia.org data allreduce",
	"coordinator/internal/core":               "internal/sys",
	"predict":                                 "internal/export",
}

// neverImports has what some packages may not import themselves.
var neverImports = map[string]string{
	"coordinator/internal/core": "os io net sync context log syscall math/rand google.golang.org/grpc go.etcd.io " +
		"checkpoint",
	"internal/base": "internal/cluster internal/compute internal/sys internal/observe",
	"internal/sys":  "internal/cluster internal/compute internal/observe",
}

type goPackage struct {
	ImportPath, Name, Doc                string
	GoFiles, XTestGoFiles, Imports, Deps []string
}

// listPackages returns the module's packages. Paths within the module are relative to its root.
func listPackages(t *testing.T) (all []goPackage) {
	const module = "github.com/gyre/gyre"
	out, err := exec.CommandContext(t.Context(), "go", "list",
		"-json=ImportPath,Name,Doc,GoFiles,XTestGoFiles,Imports,Deps", "./...").Output()
	must(t, err)
	out = bytes.ReplaceAll(out, []byte(`"`+module+`/`), []byte(`"`))
	out = bytes.ReplaceAll(out, []byte(`"`+module+`"`), []byte(`"."`))
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p goPackage
		if must(t, decoder.Decode(&p)); len(p.GoFiles) > 0 {
			all = append(all, p)
		}
	}
	return all
}

// under reports whether a path is one of a list of packages, or is below one.
func under(path, list string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(top string) bool {
		return strings.HasPrefix(path+"/", top+"/")
	})
}

func TestImportRules(t *testing.T) {
	for _, p := range listPackages(t) {
		forbid := func(verb string, paths []string, list string) {
			for _, path := range paths {
				if under(path, list) {
					t.Errorf("%s %s %s", p.ImportPath, verb, path)
				}
			}
		}
		for packages, list := range neverLinks {
			if under(p.ImportPath, packages) {
				forbid("links", p.Deps, list)
			}
		}
		for packages, list := range neverImports {
			if under(p.ImportPath, packages) {
				forbid("imports", p.Imports, list)
			}
		}
		// A program links a cloud's SDK only by importing its driver.
		if p.Name != "main" && !under(p.ImportPath, "bucket internal/testing") {
			forbid("links", p.Deps, cloudSDKs)
		}
		if !under(p.ImportPath, "internal/testing bucket/internal/buckettest") {
			forbid("links", p.Deps, "testing internal/testing")
		}
	}
}

func TestPublicPackages(t *testing.T) {
	for _, p := range listPackages(t) {
		if p.Doc == "" {
			t.Errorf("%s has no doc comment", p.ImportPath)
		}
		if p.Name == "main" || under(p.ImportPath, "examples") ||
			slices.Contains(strings.Split(p.ImportPath, "/"), "internal") {
			continue
		}
		if !slices.Contains(p.XTestGoFiles, "example_test.go") {
			t.Errorf("%s has no example", p.ImportPath)
		}
		allowed, known := mayReach[p.ImportPath]
		if p.ImportPath == "bench" {
			continue
		} else if !known {
			t.Errorf("%s is public, and has no rule", p.ImportPath)
		}
		for _, path := range p.Deps {
			if _, public := mayReach[path]; public && !slices.Contains(strings.Fields(allowed), path) {
				t.Errorf("%s reaches %s", p.ImportPath, path)
			}
		}
	}
}
