package core

import (
	"slices"
	"testing"

	"github.com/gyre/gyre/proto"
)

func TestAChildInheritsSecretsWithinItsTenant(t *testing.T) {
	c := New(Config{})
	parent := &proto.JobSpec{Id: "parent", Tenant: "ann", Command: new(proto.Command), Secrets: []string{"A"}}
	if err := c.Submit(parent, nil); err != nil {
		t.Fatal(err)
	}
	for tenant, want := range map[string][]string{"": {"B", "A"}, "ann": {"B", "A"}, "bob": {"B"}} {
		child := &proto.JobSpec{Tenant: tenant, Parent: &proto.Parent{Job: "parent"}, Secrets: []string{"B"}}
		if err := c.Resolve("", child); err != nil || !slices.Equal(child.GetSecrets(), want) {
			t.Errorf("a child of tenant %q has %q: %v", tenant, child.GetSecrets(), err)
		}
	}
}
