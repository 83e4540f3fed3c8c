package jobspec

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/yamlfile"
	"github.com/gyre/gyre/internal/cluster/resource"
)

// Parse reads a job file.
func Parse(text []byte) (job Job, err error) {
	root, err := yamlfile.Parse(text)
	switch {
	case errors.Is(err, yamlfile.ErrEmpty):
		return job, fault.Inputf("the job is empty; it needs at least train_path and label")
	case err != nil:
		return job, fault.Input(err)
	case root.Kind != yaml.MappingNode:
		return job, fault.Inputf("line %d: a job is a set of keys with values, such as `label: digit`", root.Line)
	}
	entries, err := yamlfile.Entries(root)
	if err == nil {
		job, err = FromEntries(entries)
	}
	return job, fault.Input(err)
}

// FromEntries reads the keys of a job file. A key with no value is not given.
func FromEntries(entries []yamlfile.Entry) (job Job, _ error) {
	var seen, zeros []string
	for _, e := range entries {
		if e.Key == GivenKey { // so that a Job that encoding/json wrote is a job file
			if err := e.Decode(&zeros); err != nil {
				return Job{}, err
			}
			continue
		}
		s, known := Lookup(e.Key)
		switch e.Key = cmp.Or(s.Key, e.Key); {
		case !known:
			return Job{}, e.Unknown(Keys())
		case slices.Contains(seen, s.Key): // under an alias
			return Job{}, e.Errorf("%s is given twice", s.Key)
		}
		if seen = append(seen, s.Key); !e.Given() {
			continue
		} else if err := s.decode(&job, e); err != nil {
			return Job{}, err
		}
		job = job.WithGiven(s.Key)
		if err := s.Check(&job, s.Key); err != nil {
			return Job{}, e.Errorf("%w", err)
		}
	}
	return job.WithGiven(zeros...), nil
}

// decode sets the field from a file's value, in any of the forms that the setting takes.
func (s Setting) decode(j *Job, e yamlfile.Entry) error {
	var on bool
	switch scalar := e.Value.Kind == yaml.ScalarNode; {
	case s.Key == "normalize" && e.Value.Decode(&on) == nil:
		j.Normalize = map[bool]string{true: "standard", false: "none"}[on]
		return nil
	case s.Key == "label" && e.Value.Kind == yaml.SequenceNode && len(e.Value.Content) > 0:
		var labels []string
		err := e.Decode(&labels)
		if err == nil {
			j.Label, j.MoreLabels = labels[0], append(labels[1:], j.MoreLabels...)
		}
		return err
	case s.Key == "more_labels" && len(j.MoreLabels) > 0:
		return e.Errorf("more_labels: label is already a list")
	case s.Key == "layers":
		expandLayers(e.Value)
	case s.Key == "resources_per_worker" && e.Value.Kind == yaml.MappingNode:
		return e.Decode((*resource.Set)(&j.ResourcesPerWorker))
	// Unlike in a flag, a quote is plain text.
	case s.field.Type == reflect.TypeFor[[]string]() && scalar && e.Value.Value != "":
		s.Value(j).Set(reflect.ValueOf(strings.Split(e.Value.Value, ",")))
		return nil
	case s.Key == "num_workers" && strings.Contains(e.Value.Value, ":"), s.Kind() == reflect.Slice && scalar,
		s.Key == "time_limit" && e.Value.ShortTag() == "!!str":
		if err := s.Set(j, e.Value.Value); err != nil { // as on the command line
			return e.Errorf("%s: %w", s.Key, err)
		}
		return nil
	}
	return e.Decode(s.Value(j).Addr().Interface())
}

// expandLayers turns each bare word in a list of layers into a set with that type.
func expandLayers(list *yaml.Node) {
	if list.Kind != yaml.SequenceNode {
		return
	}
	for _, layer := range list.Content {
		if layer.Kind == yaml.ScalarNode {
			word := *layer
			layer.Kind, layer.Tag = yaml.MappingNode, "!!map"
			layer.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Value: "type"}, &word}
		}
		for _, child := range layer.Content {
			expandLayers(child)
		}
	}
}
