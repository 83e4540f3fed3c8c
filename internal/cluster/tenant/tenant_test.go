package tenant

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
)

const clusterToken = "the cluster's own token"

func read(t *testing.T, text, cluster string) (Set, error) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"tenants.yaml": text, "vision.token": "the token of vision\r\n", "sales.token": "the token of sales",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Read(filepath.Join(dir, "tenants.yaml"), cluster)
}

func TestTheExample(t *testing.T) {
	text, err := os.ReadFile("../../../examples/cluster/tenants.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{string(text), "\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n")} {
		set, err := read(t, saved, clusterToken)
		if err != nil || set["vision"].Token != "the token of vision" || set["vision"].Quota["memory"] != 256<<30 ||
			!set["sales"].DeclaredOnly {
			t.Errorf("got %+v and %v", set, err)
		}
	}
	if _, err := read(t, string(text), auth.Public); err == nil {
		t.Error("tokens were taken with --no-auth")
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for tenants, says := range map[string]string{
		`[{tenant_id: a, qouta: {CPU: 1}}]`:                  `did you mean "quota"`,
		`{a: {}}`:                                            "must be a list",
		`[{quota: {CPU: 1}}]`:                                "needs a tenant_id",
		`[{tenant_id: a}, {tenant_id: a}]`:                   "listed twice",
		`[{tenant_id: a, token: short}]`:                     "must have 16",
		`[{tenant_id: a, token_file: none}]`:                 "no such file",
		`[{tenant_id: a, token: "` + clusterToken + `"}]`:    "same token as the cluster",
		`[{tenant_id: a, declared_only: true}]`:              "go together",
		`[{tenant_id: a, declared_only: true, paths: [in]}]`: "must be absolute",
		`[{tenant_id: a, token_file: sales.token}, {tenant_id: b, token_file: sales.token}]`: "same token as tenant a",
	} {
		if _, err := read(t, "tenants: "+tenants, clusterToken); !errors.Is(err, fault.ErrInput) ||
			!strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", tenants, err, says)
		}
	}
}

func TestModelsOnTheHubMustBeListed(t *testing.T) {
	tenant := Tenant{DeclaredOnly: true, Paths: []string{"/data", "hf://org", "hf://a/b", "hf://c/d@v1"}}
	for want, paths := range map[bool][]string{
		true:  {"hf://org/x", "hf://org/x@refs/pr/1", "hf://a/b", "hf://a/b@dev", "hf://c/d@v1"},
		false: {"hf://other/x", "hf://org2/x", "hf://a/bc", "hf://a/c@b", "hf://c/d", "hf://c/d@v2", "hf://org/../a/c"},
	} {
		for _, path := range paths {
			if tenant.MayName(path) != want {
				t.Errorf("%s: want %v", path, want)
			}
		}
	}
}

func TestMayName(t *testing.T) {
	tenant := Tenant{DeclaredOnly: true, Paths: []string{"/data/a/", "s3://b/in", "s3://c?region=r"}}
	for want, paths := range map[bool][]string{
		true: {"/data/a", "/data/a/x?.csv", "s3://b/in/*.csv", "s3://c/x?region=r"},
		false: {
			"/data/ab", "/data/a/../b", "data/a/x", "/data/*/x", "s3://b/inner", "s3://b/in/x?endpoint=e",
			"s3://b/in/%2e%2e/x", "s3://c/x", "s3://c/x?e=1&?region=r",
		},
	} {
		for _, path := range paths {
			if tenant.MayName(path) != want {
				t.Errorf("%s: want %v", path, want)
			}
		}
	}
}
