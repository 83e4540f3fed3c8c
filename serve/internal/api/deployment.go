// Package api has the types that package serve's client and a head's controller exchange, and their validation.
// Package serve exports them under the same names.
package api

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/sys/storage"
)

const (
	maxStages, maxReplicas, maxQueued = 32, 256, 1 << 16

	defaultQueued, defaultInFlight, defaultDelay = 1024, 8, 30
)

// Request names, among a stage's inputs, the rows as they were sent.
const Request = "request"

// Average is the function of a stage that gives the mean of its inputs' values or probabilities. It needs no replicas.
const Average = "average"

// SingleStage names the only stage of a deployment that has a ModelPath.
const SingleStage = "model"

// A model path of JobScheme and a job's id means that job's checkpoint. With LatestSuffix it means the last, not the
// best.
const (
	JobScheme    = "job://"
	LatestSuffix = "/latest"
)

// A Deployment is what is served under one name. Give it a ModelPath, or Stages.
type Deployment struct {
	// Name is the model's name in routes: up to 63 letters, digits, '_', '.' and '-'. For serve.Open it defaults to
	// "model".
	Name string `json:"model_name"`
	// ModelPath is whatever gyre.Open takes. On a cluster it may also be job://ID, for a job's checkpoint, or
	// job://ID/latest.
	ModelPath string `json:"model_path,omitempty"`
	// Stages make a pipeline, whose last stage gives the answers.
	Stages []Stage `json:"stages,omitempty"`
	// Scaling is also the default of each stage. What a new version on a cluster leaves unset, here or in MaxQueued,
	// stays as it was.
	Scaling
	// MaxQueued is the number of requests that may wait at a stage; more get 503. 0 means 1,024.
	MaxQueued int `json:"max_queued,omitempty"`
	// PredictKey, if it is set, is a bearer token that allows predicting and nothing else. A later version without one
	// keeps it.
	PredictKey string `json:"predict_key,omitempty"`
	TenantID   string `json:"tenant_id,omitempty"`
}

// A Stage is one step of a pipeline: a model, or a function.
type Stage struct {
	Name      string `json:"name"`
	ModelPath string `json:"model_path,omitempty"`
	// Function is a name from serve.Register, or [Average].
	Function string `json:"function,omitempty"`
	// Inputs name earlier stages, or the [Request]. The default is the stage before. With several, each row is an
	// object that has each one's answer under its name.
	Inputs []string `json:"inputs,omitempty"`
	Scaling
}

// Scaling says how many replicas a stage has on a cluster. The zero value is one.
type Scaling struct {
	// NumReplicas is a fixed number, up to 256.
	NumReplicas int `json:"num_replicas,omitempty"`
	// MaxReplicas, in place of NumReplicas, turns on autoscaling down to MinReplicas. At zero replicas, a request waits
	// for one.
	MinReplicas int `json:"min_replicas,omitempty"`
	MaxReplicas int `json:"max_replicas,omitempty"`
	// TargetInFlight is the autoscaler's target of queued and running requests for each replica. 0 means 8.
	TargetInFlight float64 `json:"target_in_flight,omitempty"`
	// DownscaleDelay is how many seconds the load must stay low before a replica is stopped. 0 means 30.
	DownscaleDelay float64 `json:"downscale_delay_s,omitempty"`
	// Resources are each replica's, as in gyre.RunConfig. CPU is 1 by default, and may be a fraction, as GPU may.
	Resources Resources `json:"resources,omitempty"`
}

// Resources are amounts by name, such as "CPU", "GPU", and "memory" in bytes.
type Resources = resource.Set

// Or returns s with what it leaves unset taken from another.
func (s Scaling) Or(other Scaling) Scaling {
	if s.NumReplicas == 0 && s.MinReplicas == 0 && s.MaxReplicas == 0 {
		s.NumReplicas, s.MinReplicas, s.MaxReplicas = other.NumReplicas, other.MinReplicas, other.MaxReplicas
	}
	s.TargetInFlight, s.DownscaleDelay = cmp.Or(s.TargetInFlight, other.TargetInFlight),
		cmp.Or(s.DownscaleDelay, other.DownscaleDelay)
	if s.Resources == nil {
		s.Resources = other.Resources
	}
	return s
}

// Resolve validates s, fills in its defaults, and turns a fixed replica count into a range.
func (s Scaling) Resolve() (_ Scaling, err error) {
	s = s.Or(Scaling{TargetInFlight: defaultInFlight, DownscaleDelay: defaultDelay})
	switch {
	case s.NumReplicas != 0 && (s.MinReplicas != 0 || s.MaxReplicas != 0):
		return s, fault.Inputf("give num_replicas, or min_replicas and max_replicas, but not both")
	case s.MinReplicas != 0 && s.MaxReplicas == 0:
		return s, fault.Inputf("min_replicas needs max_replicas")
	case s.MaxReplicas == 0:
		s.MinReplicas, s.MaxReplicas, s.NumReplicas = cmp.Or(s.NumReplicas, 1), cmp.Or(s.NumReplicas, 1), 0
	}
	switch {
	case s.MinReplicas < 0 || s.MinReplicas > s.MaxReplicas || s.MaxReplicas > maxReplicas:
		return s, fault.Inputf("the replicas are to be from %d to %d; the range must rise, within 0 to %d",
			s.MinReplicas, s.MaxReplicas, maxReplicas)
	case !(s.TargetInFlight > 0 && s.DownscaleDelay > 0) || math.IsInf(s.TargetInFlight+s.DownscaleDelay, 0):
		return s, fault.Inputf("target_in_flight and downscale_delay_s must be finite, and more than 0")
	}
	if s.Resources, err = resource.Clean(s.Resources); err == nil {
		if _, given := s.Resources[resource.CPU]; !given {
			s.Resources[resource.CPU] = 1
		}
	}
	return s, err
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)

// reservedNames would collide with the head's own routes.
var reservedNames = []string{"deploy", "deployments", "files"}

// CheckName validates the name of a deployment.
func CheckName(key, name string) error { return checkName(key, name, reservedNames...) }

func checkName(key, name string, reserved ...string) error {
	if !namePattern.MatchString(name) || slices.Contains(reserved, name) {
		return fault.Inputf(
			"%s is %.100q; it must be 1 to 63 letters, digits, _, . "+
				"and -, begin with a letter or digit, and not be one of %q", key, name, reserved)
	}
	return nil
}

// Inherit fills in what a new version leaves unset, from the stages of the same names in a resolved one.
func (d Deployment) Inherit(old Deployment) Deployment {
	d.MaxQueued, d.Stages = cmp.Or(d.MaxQueued, old.MaxQueued), slices.Clone(d.Stages)
	for _, was := range old.Stages {
		if was.Function == Average {
			continue
		} else if was.Name == SingleStage && d.ModelPath != "" {
			d.Scaling = d.Or(was.Scaling)
		}
		for i, s := range d.Stages {
			if s.Name == was.Name {
				d.Stages[i].Scaling = s.Or(d.Scaling).Or(was.Scaling)
			}
		}
	}
	return d
}

// Resolve validates a deployment, without opening its models, and returns it as stages with all their settings.
func (d Deployment) Resolve() (_ Deployment, err error) {
	switch {
	case (d.ModelPath == "") == (len(d.Stages) == 0):
		return d, fault.Inputf("a deployment needs either model_path or stages")
	case len(d.Stages) > maxStages:
		return d, fault.Inputf("there are %d stages; the limit is %d", len(d.Stages), maxStages)
	case d.MaxQueued < 0 || d.MaxQueued > maxQueued:
		return d, fault.Inputf("max_queued is %d; it must be from 1 to %d", d.MaxQueued, maxQueued)
	case d.PredictKey != "":
		d.PredictKey, err = auth.Check(d.PredictKey, "predict_key")
	}
	if err := cmp.Or(err, CheckName("model_name", d.Name), tenant.CheckName("tenant_id", d.TenantID)); err != nil {
		return d, err
	}
	if d.Stages = slices.Clone(d.Stages); d.ModelPath != "" {
		d.Stages = []Stage{{Name: SingleStage, ModelPath: d.ModelPath}}
	}
	earlier, used := []string{Request}, map[string]bool{}
	for i := range d.Stages {
		s := &d.Stages[i]
		if err := s.resolve(earlier, d.Scaling); err != nil && len(d.Stages) > 1 {
			return d, fmt.Errorf("stage %d (%.100s): %w", i+1, s.Name, err)
		} else if err != nil {
			return d, err
		}
		earlier = append(earlier, s.Name)
		for _, input := range s.Inputs {
			used[input] = true
		}
	}
	for _, s := range d.Stages[:len(d.Stages)-1] {
		if !used[s.Name] {
			return d, fault.Inputf("no stage has %s among its inputs, and only the last stage gives the answers",
				s.Name)
		}
	}
	d.ModelPath, d.Scaling, d.MaxQueued = "", Scaling{}, cmp.Or(d.MaxQueued, defaultQueued)
	return d, nil
}

func (s *Stage) resolve(earlier []string, scaling Scaling) (err error) {
	if len(s.Inputs) == 0 {
		s.Inputs = slices.Clone(earlier[len(earlier)-1:])
	}
	for i, input := range s.Inputs {
		if !slices.Contains(earlier, input) || slices.Contains(s.Inputs[:i], input) {
			return fault.Inputf("its input %.100q is no earlier stage, or is given twice%s", input,
				suggest.Hint(input, earlier))
		}
	}
	switch {
	case (s.ModelPath == "") == (s.Function == ""):
		return fault.Inputf("it needs either model_path or function")
	case s.Function == Average && (len(s.Inputs) < 2 || slices.Contains(s.Inputs, Request)):
		return fault.Inputf("an average needs two or more earlier stages as its inputs")
	}
	if s.Scaling, err = s.Or(scaling).Resolve(); err == nil && !strings.HasPrefix(s.ModelPath, JobScheme) &&
		!hf.IsHub(s.ModelPath) {
		err = storage.Check(s.ModelPath)
	}
	return cmp.Or(err, checkName("name", s.Name, earlier...))
}
