package jobs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/jsonfloat"
)

// A Status is how far a job is.
type Status string

// A job is Pending, then Running, and ends with one of the other three.
const (
	Pending   Status = "PENDING"
	Running   Status = "RUNNING"
	Succeeded Status = "SUCCEEDED"
	Failed    Status = "FAILED"
	Stopped   Status = "STOPPED"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s == Succeeded || s == Failed || s == Stopped }

// A Request is a command to run. Only Entrypoint is needed.
type Request struct {
	// Entrypoint is a line for /bin/sh.
	Entrypoint string `json:"entrypoint"`
	// ID is by default a new one.
	ID         string            `json:"submission_id,omitempty"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	RuntimeEnv RuntimeEnv        `json:"runtime_env,omitzero"`

	// These are the resources that each copy of the command needs. With none, and no Workers, it runs on the head.
	CPUs      float64            `json:"entrypoint_num_cpus,omitempty"`
	GPUs      float64            `json:"entrypoint_num_gpus,omitempty"`
	Memory    int64              `json:"entrypoint_memory,omitempty"` // in bytes
	Resources map[string]float64 `json:"entrypoint_resources,omitempty"`

	// The remaining fields are Gyre's own, and a Ray head refuses them.

	// Workers starts this many copies, as ranks with torchrun's variables and by default one CPU each.
	Workers int `json:"num_workers,omitempty"`
	// MinWorkers lets the ranks start with as few as this. They are started again whenever their number can grow.
	MinWorkers int `json:"min_workers,omitempty"`
	// MaxRestarts is how often all copies are started again after one fails. It is by default 3 with Workers, and else
	// 0.
	MaxRestarts *int `json:"max_restarts,omitempty"`
	// TFConfig gives the ranks TensorFlow's TF_CONFIG.
	TFConfig bool `json:"tf_config,omitempty"`
	// Placement is "pack" (the default) or "spread", or "strict_pack" or "strict_spread" to wait until all ranks can be
	// on one node, or each on its own.
	Placement string `json:"placement,omitempty"`
	// ResumeFrom is an ended job, whose last checkpoint this one begins with.
	ResumeFrom string `json:"resume_from,omitempty"`
	// Priority, from -100 to 100, lets the job go before others, and take workers from them.
	Priority int `json:"priority,omitempty"`
	// TimeLimit, unless it is 0, stops the job once it has run for so many seconds.
	TimeLimit float64 `json:"time_limit,omitempty"`
	TenantID  string  `json:"tenant_id,omitempty"`
	Namespace string  `json:"namespace,omitempty"`
	// Secrets names some of the tenant's secrets. The job's processes get each as a variable of that name.
	Secrets []string `json:"secrets,omitempty"`
	// Attended is set by Gyre's Python package, for the workers of a Ray Train script.
	Attended *Attended `json:"attended,omitempty"`
}

// Attended describes a job that runs only while its client stays attached, to answer its questions.
type Attended struct {
	Title string `json:"title"`
	// Parent is the job that the client runs in, if any. The new job shares its working folder and its runtime_env.
	Parent string `json:"parent_id,omitempty"`
	// These name uploads by their SHA-256: a file for the job's processes, and a zip of a checkpoint to begin with.
	Payload    string `json:"payload"`
	Checkpoint string `json:"checkpoint,omitempty"`
}

// A RuntimeEnv is Ray's runtime_env: the files, variables and packages that a command has.
type RuntimeEnv struct {
	// WorkingDir is a folder or a zip, which [Client.Submit] uploads, or the URI of an upload.
	WorkingDir string
	// PyModules are uploaded like WorkingDir, and may also be wheels or single Python files.
	PyModules []string
	// Excludes are left out of uploads, as are the files that .gitignore and .rayignore name.
	Excludes []string
	EnvVars  map[string]string
	Pip      Pip
	// Other holds the other fields, such as "config", or "conda" for a head of Ray.
	Other map[string]json.RawMessage
}

// Pip is what to install into a virtual environment.
type Pip struct {
	// Packages are lines of a requirements file.
	Packages []string `json:"packages"`
	// File is the path of such a file, whose lines [Client.Submit] adds.
	File    string   `json:"-"`
	Options []string `json:"pip_install_options,omitempty"`
	Version string   `json:"pip_version,omitempty"`
	Check   bool     `json:"pip_check"`
}

// take moves a field of a JSON object into a value.
func take[T any](fields map[string]json.RawMessage, name string, into *T, want string) error {
	raw, given := fields[name]
	if delete(fields, name); given && json.Unmarshal(raw, into) != nil {
		return fault.Inputf("%s must be %s", name, want)
	}
	return nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (e *RuntimeEnv) UnmarshalJSON(text []byte) error {
	if *e = (RuntimeEnv{}); json.Unmarshal(text, &e.Other) != nil {
		return fault.Inputf("it must be a set of keys with values")
	}
	var pip json.RawMessage
	maps.DeleteFunc(e.Other, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	return cmp.Or(
		take(e.Other, "working_dir", &e.WorkingDir, "text"),
		take(e.Other, "py_modules", &e.PyModules, "a list of paths or URIs"),
		take(e.Other, "excludes", &e.Excludes, "a list of patterns"),
		take(e.Other, "env_vars", &e.EnvVars, "a set of names with text, in which a number needs quotes"),
		take(e.Other, "pip", &pip, ""),
		e.Pip.read(pip),
	)
}

// read takes a list of requirements, a file's path, or an object whose "packages" is either.
func (p *Pip) read(text json.RawMessage) (err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) == nil {
		err = cmp.Or(
			take(fields, "packages", &text, ""),
			take(fields, "pip_install_options", &p.Options, "a list of text"),
			take(fields, "pip_version", &p.Version, "text"),
			take(fields, "pip_check", &p.Check, "true or false"),
		)
	}
	switch {
	case len(fields) > 0:
		return fault.Inputf("pip has no field %s", strings.Join(slices.Sorted(maps.Keys(fields)), " or "))
	case len(text) > 0 && json.Unmarshal(text, &p.Packages) != nil && json.Unmarshal(text, &p.File) != nil:
		return fault.Inputf("pip must be a list of requirements, or have one as its packages")
	}
	return err
}

// put sets a field of a JSON object, if it is wanted.
func put[T any](fields map[string]json.RawMessage, name string, value T, wanted bool) {
	if wanted {
		fields[name], _ = json.Marshal(value) // all are text, lists or maps of it
	}
}

// MarshalJSON implements json.Marshaler.
func (e RuntimeEnv) MarshalJSON() ([]byte, error) {
	fields := map[string]json.RawMessage{}
	maps.Copy(fields, e.Other)
	put(fields, "working_dir", e.WorkingDir, e.WorkingDir != "")
	put(fields, "py_modules", e.PyModules, len(e.PyModules) > 0)
	put(fields, "excludes", e.Excludes, len(e.Excludes) > 0)
	put(fields, "env_vars", e.EnvVars, len(e.EnvVars) > 0)
	put(fields, "pip", e.Pip, len(e.Pip.Packages) > 0)
	return json.Marshal(fields)
}

// A Job is what a head says of one. The fields after RuntimeEnv are Gyre's own.
type Job struct {
	// ID is empty for a driver that connected to a head of Ray by itself.
	ID         string `json:"submission_id"`
	Status     Status `json:"status"`
	Entrypoint string `json:"entrypoint"`
	// Message says why it waits, or how it ended.
	Message string `json:"message"`
	// ErrorType is Ray's name for the kind of failure, or nil.
	ErrorType *string `json:"error_type"`
	// ExitCode is negative for a signal, and nil unless the command ended by itself.
	ExitCode *int `json:"driver_exit_code"`
	// StartTime is when it was submitted. Both are in Unix milliseconds.
	StartTime int64             `json:"start_time"`
	EndTime   *int64            `json:"end_time"`
	Metadata  map[string]string `json:"metadata"`
	// RuntimeEnv is as it was submitted, even if it was wrong.
	RuntimeEnv json.RawMessage `json:"runtime_env"`

	TenantID  string `json:"tenant_id"`
	Namespace string `json:"namespace"`
	Priority  int    `json:"priority,omitempty"`
	// ParentID is the job whose command submitted this one.
	ParentID string `json:"parent_id,omitempty"`
	// Nodes has the name of each worker's node, while the job runs.
	Nodes    []string `json:"nodes"`
	Progress Progress `json:"progress"`
	// Metrics are the last that it reported.
	Metrics Metrics `json:"metrics"`
	// Checkpoint is the path of the job's last checkpoint on the head, or its URL in a bucket.
	Checkpoint    string `json:"checkpoint"`
	WeightsSHA256 string `json:"weights_sha256,omitempty"`
	// Outputs is zero until a node reports some, which it does when the job's last worker there has ended.
	Outputs Outputs `json:"outputs,omitzero"`
}

// Outputs are the files that a command wrote or changed in its uploaded working folder.
type Outputs struct {
	// Files and Bytes count those that the head keeps for [Client.Outputs].
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Left says, for each node whose outputs the head does not have, where they are and why.
	Left []string `json:"left,omitempty"`
}

// Progress is how far a job has trained.
type Progress struct {
	Step       int64 `json:"step"`
	TotalSteps int64 `json:"total_steps"` // 0 if not known
	Epoch      int64 `json:"epoch"`
	Rows       int64 `json:"rows"`
	// Generation counts from 1, and rises with each restart.
	Generation uint64 `json:"generation"`
}

// Metrics are numbers by name. In JSON, one that is not finite is null, which is read as NaN.
type Metrics map[string]float64

// MarshalJSON implements json.Marshaler.
func (m Metrics) MarshalJSON() ([]byte, error) {
	return json.Marshal(jsonfloat.Map[jsonfloat.Float](m))
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Metrics) UnmarshalJSON(text []byte) error {
	var floats map[string]jsonfloat.Float
	err := json.Unmarshal(text, &floats)
	*m = jsonfloat.Map[float64](floats)
	return err
}

// An Error is an error response from a head. One that the caller can fix wraps gyre.ErrBadInput.
type Error struct {
	StatusCode int // of HTTP
	Message    string
}

func (e *Error) Error() string { return fmt.Sprintf("%s (HTTP %d)", e.Message, e.StatusCode) }

// Is implements the interface of errors.Is.
func (e *Error) Is(target error) bool {
	return target == fault.ErrInput && e.StatusCode/100 == 4 && e.StatusCode != http.StatusTooManyRequests
}

// A Report is the metrics that a job gave at one time.
type Report struct {
	Step    int64   `json:"step"`
	Epoch   int64   `json:"epoch"` // 0 if it named none
	Metrics Metrics `json:"metrics"`
}
