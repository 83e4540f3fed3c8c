package httpapi

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/proto"
)

const (
	defaultRestarts, maxRestarts = 3, 1_000_000
	maxTimeLimit                 = 100_000_000 // seconds
	defaultSetupTimeout          = 10 * time.Minute
)

// A submission is the body of a request for a job.
type submission struct {
	jobs.Request
	// As on Ray, an invalid runtime_env fails the job and not the request.
	RuntimeEnv    map[string]json.RawMessage `json:"runtime_env"`
	Memory        float64                    `json:"entrypoint_memory"` // which Python may write as 1e9
	OldID         string                     `json:"job_id"`
	LabelSelector map[string]string          `json:"entrypoint_label_selector"`
}

func parseSubmission(text []byte) (s submission, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&s)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{
			reflect.String: "text", reflect.Bool: "true or false", reflect.Float64: "a number",
			reflect.Map: "an object", reflect.Slice: "a list",
		}[mistyped.Type.Kind()]
		return s, fault.Inputf("%s has a JSON %s where there must be %s",
			strings.TrimPrefix(mistyped.Field, "Request."), mistyped.Value, cmp.Or(want, "a whole number"))
	}
	if err == nil {
		err = s.readMetadata()
	}
	switch {
	case err != nil:
		return s, fault.Inputf("%s", strings.TrimPrefix(err.Error(), "json: "))
	case s.TimeLimit < 0 || s.TimeLimit > maxTimeLimit:
		return s, fault.Inputf("time_limit is %v; it must be from 0 to %v seconds", s.TimeLimit, maxTimeLimit)
	case strings.TrimSpace(s.Entrypoint) == "":
		return s, fault.Inputf("there is no entrypoint, which is the command to run")
	case s.Workers < 0 || s.Workers > rules.MaxWorkers:
		return s, fault.Inputf("num_workers is %d; it must be from 1 to %d", s.Workers, rules.MaxWorkers)
	case s.MaxRestarts != nil && (*s.MaxRestarts < 0 || *s.MaxRestarts > maxRestarts):
		return s, fault.Inputf("max_restarts is %d; it must be from 0 to %d", *s.MaxRestarts, maxRestarts)
	case s.TFConfig && s.Workers == 0:
		return s, fault.Inputf("tf_config needs num_workers (--workers)")
	case s.MinWorkers < 0 || s.MinWorkers > s.Workers:
		return s, fault.Inputf("min_workers is %d; it must be from 1 to num_workers", s.MinWorkers)
	case !slices.Contains([]string{"", "pack", "spread", "strict_pack", "strict_spread"}, s.Placement):
		return s, fault.Inputf("placement is %.100q; it must be pack or spread, with or without strict_ before it",
			s.Placement)
	}
	return s, cmp.Or(rules.CheckPriority(s.Priority), fault.Input(checkText("the entrypoint", s.Entrypoint)))
}

// readMetadata takes the settings that Ray's own clients can send only there.
func (r *submission) readMetadata() (err error) {
	if text := r.Metadata["gyre_priority"]; text != "" && r.Priority == 0 {
		if r.Priority, err = strconv.Atoi(text); err != nil {
			return errors.New("the metadata's gyre_priority must be a whole number")
		}
	}
	if len(r.Secrets) == 0 {
		r.Secrets = strings.Fields(strings.ReplaceAll(r.Metadata["gyre_secrets"], ",", " "))
	}
	if text := r.Metadata["gyre_time_limit"]; text != "" && r.TimeLimit == 0 {
		if r.TimeLimit, err = resource.ParseSeconds(text); err != nil {
			return fmt.Errorf("the metadata's gyre_time_limit: %w", err)
		}
	}
	return nil
}

// checkText rejects text that cannot be passed to a process.
func checkText(what, text string) error {
	if len(text) > protocol.MaxTextBytes {
		return fmt.Errorf("%s has %d bytes; the limit is %d", what, len(text), protocol.MaxTextBytes)
	} else if strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s holds a zero byte", what)
	}
	return nil
}

func checkVariables(what string, variables map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if name == "" || strings.Contains(name, "=") {
			return fmt.Errorf("in %s, %.100q cannot name a variable", what, name)
		} else if err := checkText(fmt.Sprintf("in %s, %.100q", what, name), name+variables[name]); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) submit(c route.Call) error {
	text, err := c.JSONObject()
	if err != nil {
		return err
	}
	r, err := parseSubmission(text)
	if err != nil {
		return err
	}
	spec := s.specOf(r, c.Tenant)
	c.Audit.Target, c.Audit.TargetTenant = spec.GetId(), spec.GetTenant()
	if err := c.Submit(c.Context(), spec); status.Code(err) == codes.AlreadyExists {
		// KubeRay looks for this status and the second sentence.
		return route.Errorf(http.StatusInternalServerError,
			"Job with submission_id %s already exists. Please use a different submission_id.", spec.GetId())
	} else if err != nil {
		return err
	}
	// Ray's SDK allows no other key
	return route.Reply(c, map[string]string{"job_id": spec.GetId(), "submission_id": spec.GetId()})
}

// specOf converts a request to a job. If the request cannot be satisfied, the job will fail with the reason.
func (s *server) specOf(r submission, tenant string) *proto.JobSpec {
	var runtimeEnv strings.Builder
	encoder, fields := json.NewEncoder(&runtimeEnv), map[string]json.RawMessage{}
	encoder.SetEscapeHTML(false)
	maps.Copy(fields, r.RuntimeEnv)
	_ = encoder.Encode(fields) // it has just been parsed
	command := &proto.Command{
		Entrypoint: r.Entrypoint, Ranks: r.Workers > 0, TfConfig: r.TFConfig, Metadata: r.Metadata,
		RuntimeEnv: runtimeEnv.String(), ResumeFrom: r.ResumeFrom,
	}
	spec := &proto.JobSpec{
		Id: cmp.Or(r.ID, r.OldID, "raysubmit_"+rand.Text()[:16]), Command: command, Detached: true,
		Workers: int32(max(r.Workers, 1)), MinWorkers: int32(cmp.Or(r.MinWorkers, r.Workers, 1)),
		Spread: strings.HasSuffix(r.Placement, "spread"), Strict: strings.HasPrefix(r.Placement, "strict_"),
		Priority: int32(r.Priority), TimeLimitMs: rules.CeilMs(time.Duration(r.TimeLimit * float64(time.Second))),
		Secrets: r.Secrets,
		// Ray's own clients can send only metadata.
		Tenant:    cmp.Or(r.TenantID, tenant, r.Metadata["tenant_id"]),
		Namespace: cmp.Or(r.Namespace, r.Metadata["namespace"]),
	}
	if a := r.Attended; a != nil {
		command.Attended, spec.Detached, spec.Title = true, false, a.Title
		if spec.Files, spec.Seed = []string{a.Payload}, a.Checkpoint; a.Parent != "" {
			spec.Parent = &proto.Parent{Job: a.Parent}
		}
	}
	if r.MaxRestarts != nil {
		spec.MaxRestarts = int32(*r.MaxRestarts)
	} else if command.Ranks {
		spec.MaxRestarts = defaultRestarts
	}
	var err error
	if spec.Resources, err = r.resources(); err == nil {
		if err = s.readRuntimeEnv(command, tenant); err != nil {
			err = fmt.Errorf("runtime_env: %w", err)
		}
	}
	if err == nil && !command.Ranks && !command.Attended && command.GetWorkingDir() != "" {
		err = readTorchX(spec, s.Files.Path(command.GetWorkingDir()))
	}
	if err != nil {
		command.Unusable = strings.ToValidUTF8(fmt.Sprintf("%.2000s", err), "?")
	}
	command.AsksResources = len(spec.GetResources()) > 0
	command.OnHead = !command.AsksResources && !command.Ranks
	return spec
}

func (r submission) resources() (resource.Set, error) {
	if len(r.LabelSelector) > 0 {
		return nil,
			errors.New(
				"entrypoint_label_selector is not supported, since nodes have no labels; " +
					"start them with --resources, and ask for that in entrypoint_resources")
	}
	set := resource.Set{}
	maps.Copy(set, r.Resources)
	for name, amount := range map[string]float64{
		resource.CPU: r.CPUs, resource.GPU: r.GPUs, resource.Memory: r.Memory,
	} {
		if amount != 0 {
			set[name] = amount
		}
	}
	for name, amount := range set {
		if amount > 0 {
			set[name] = max(amount, resource.Grain) // Ray's is finer
		}
	}
	set, err := resource.Clean(set)
	if _, given := set[resource.CPU]; err == nil && !given && r.Workers > 0 {
		set[resource.CPU] = 1
	}
	maps.DeleteFunc(set, func(_ string, amount float64) bool { return amount == 0 })
	return set, err
}

var supportedFields = []string{"working_dir", "py_modules", "excludes", "env_vars", "pip", "config"}

// readRuntimeEnv fills in the parts of a command that its runtime_env stands for.
func (s *server) readRuntimeEnv(command *proto.Command, tenant string) (err error) {
	var env jobs.RuntimeEnv
	if err := json.Unmarshal([]byte(command.GetRuntimeEnv()), &env); err != nil {
		return err
	}
	if command.SetupTimeoutMs, err = setupTimeout(env.Other["config"]); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(env.Other)) {
		// Ray's client adds its own commit beside pip.
		if name != "config" && name != "_ray_commit" &&
			!slices.Contains([]string{"{}", "[]", `""`}, string(env.Other[name])) {
			return fmt.Errorf("%.100s is not supported: Gyre takes %s", name, strings.Join(supportedFields, ", "))
		}
	}
	find := func(field, uri string) (name, file string, err error) {
		name, uploaded := strings.CutPrefix(uri, "gcs://")
		if file = s.packages.find(tenant, name); !uploaded {
			err = fmt.Errorf(
				"%s is %q, but only an uploaded package is supported; "+
					"give the client a local folder, which it then uploads", field, uri)
		} else if file == "" {
			err = fmt.Errorf("%s is %s, which has not been uploaded", field, uri)
		}
		return name, file, err
	}
	if env.WorkingDir != "" {
		if _, command.WorkingDir, err = find("working_dir", env.WorkingDir); err != nil {
			command.WorkingDir = ""
			return err
		}
	}
	for _, uri := range env.PyModules {
		name, file, err := find("one of py_modules", uri)
		if err != nil {
			return err
		} else if !isWheel(name) {
			name = ""
		}
		command.Modules = append(command.Modules, &proto.Module{File: file, Wheel: name})
	}
	if pip := env.Pip; pip.File != "" {
		return fmt.Errorf("pip names the file %q, which only a client can read; send its lines", pip.File)
	} else if len(pip.Packages) > 0 {
		command.Pip = &proto.Pip{Packages: pip.Packages, Options: pip.Options, Version: pip.Version, Check: pip.Check}
	}
	command.EnvVars = env.EnvVars
	return checkVariables("env_vars", env.EnvVars)
}

// setupTimeout reads a runtime_env's config, which may be nil.
func setupTimeout(text json.RawMessage) (milliseconds int64, err error) {
	config := struct {
		Seconds  float64  `json:"setup_timeout_seconds"`
		Eager    bool     `json:"eager_install"` // it is about when Ray's actors get theirs
		LogFiles []string `json:"log_files"`
	}{Seconds: defaultSetupTimeout.Seconds()}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.DisallowUnknownFields(); text != nil && (decoder.Decode(&config) != nil || len(config.LogFiles) > 0) {
		return 0, errors.New("config may hold only setup_timeout_seconds and eager_install")
	}
	return int64(min(max(config.Seconds, 0), 1e9) * 1000), nil
}
