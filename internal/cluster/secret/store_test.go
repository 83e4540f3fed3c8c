package secret

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/base/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if !errors.Is(err, fault.ErrInput) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, not %q", err, cause)
	}
}

// fixture returns a copy of a store in format 1.
func fixture(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/1")))
	return dir
}

func TestFormat1Opens(t *testing.T) {
	s, err := Open(fixture(t))
	must(t, err)
	for tenant, want := range map[string]string{"": "of no tenant", "ann": "of tenant ann"} {
		if got, err := s.Values(tenant, []string{"A"}); err != nil || got["A"] != want {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAStoreThatCannotBeReadIsRefused(t *testing.T) {
	for _, c := range []struct{ file, from, to, cause string }{
		{storeFile, `"format":1`, `"format":2`, "newer Gyre"},
		{storeFile, `"ann"`, `"bob"`, "does not open the secret A for tenant bob"},
		{storeFile, `{`, ``, "cannot read its secrets"},
		{keyFile, "00", "11", "does not open the secret A"},
		{keyFile, "00", "", "64 hexadecimal digits"},
	} {
		path := filepath.Join(fixture(t), c.file)
		text, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, []byte(strings.Replace(string(text), c.from, c.to, 1)), 0o600))
		_, err = Open(filepath.Dir(path))
		wantRefusal(t, err, c.cause)
	}
	dir := fixture(t)
	must(t, os.Remove(filepath.Join(dir, keyFile)))
	_, err := Open(dir)
	wantRefusal(t, err, "secrets.key: no such file")
}

func TestLimits(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir)
	must(t, err)
	for _, name := range []string{"", "1A", "A=B", "A\n", "GYRE_TOKEN", strings.Repeat("A", 129)} {
		wantRefusal(t, s.Set("", name, "value"), "a secret's name")
	}
	for _, value := range []string{"", " abc ", "ab\x00cd", "abcd\xff", strings.Repeat("a", MaxBytes+1)} {
		wantRefusal(t, s.Set("", "A", value), "a secret's value")
	}
	for i := range MaxPerTenant {
		must(t, s.Set("ann", fmt.Sprint("A", i), "value"))
	}
	wantRefusal(t, s.Set("ann", "B", "value"), "100 secrets for tenant ann")
	must(t, s.Set("ann", "A0", strings.Repeat("a", MaxBytes)))
	must(t, s.Set("bob", "B", "value"))
	for _, name := range []string{storeFile, keyFile} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestAFailedWriteChangesNothing(t *testing.T) {
	dir := fixture(t)
	s, err := Open(dir)
	must(t, err)
	must(t, os.RemoveAll(dir))
	if s.Set("ann", "B", "value") == nil || s.Delete("ann", "A") == nil || len(s.List()) != 2 {
		t.Errorf("it has %v", s.List())
	}
}
