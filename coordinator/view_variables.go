package coordinator

import (
	"encoding/json"

	protobuf "google.golang.org/protobuf/proto"
)

// HiddenValue stands in for a variable's value that the caller may not see.
const HiddenValue = "(hidden)"

// hideVariables returns a job as this view shows it. A tenant that has a token of its own is the only one to see the
// values of its jobs' variables.
func (v View) hideVariables(j Job) Job {
	if owner := j.GetTenant(); owner == v.Tenant || v.s.cfg.Tenants[owner].Token == "" {
		return j
	}
	j.Spec = protobuf.CloneOf(j.Spec)
	hideValues(j.Spec.GetParent().GetEnvVars())
	if command := j.Spec.GetCommand(); command != nil {
		hideValues(command.GetEnvVars())
		for _, replica := range command.GetReplicas() {
			hideValues(replica.GetEnv())
		}
		command.RuntimeEnv = hideInRuntimeEnv(command.GetRuntimeEnv())
	}
	return j
}

func hideValues(variables map[string]string) {
	for name := range variables {
		variables[name] = HiddenValue
	}
}

// hideInRuntimeEnv takes a runtime_env as it was submitted, so its env_vars may be of any type.
func hideInRuntimeEnv(text string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &fields) != nil {
		return ""
	} else if fields["env_vars"] == nil {
		return text
	}
	var variables map[string]string
	_ = json.Unmarshal(fields["env_vars"], &variables) // it keeps the names, if there are any
	hideValues(variables)
	fields["env_vars"], _ = json.Marshal(variables)
	hidden, _ := json.Marshal(fields) // it has just been parsed
	return string(hidden)
}
