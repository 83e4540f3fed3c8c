package xgboost

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/gyre/gyre/data"
)

// schema returns the one that Gyre exported with the model, or else makes one of what XGBoost has recorded.
func (f *file) schema(classes int) (*data.Schema, error) {
	l := &f.Learner
	features, named := l.Params.Features, l.Booster.Model.Categories.Features
	if text, ok := l.Attributes[schemaKey]; ok {
		s := new(data.Schema)
		if err := json.Unmarshal([]byte(text), s); err != nil {
			return nil, fmt.Errorf("the model's %s cannot be read: %w", schemaKey, err)
		} else if err := s.Check(); err != nil {
			return nil, err
		} else if len(s.RawInputs()) != features || len(s.Classes()) != classes {
			return nil, fmt.Errorf("the model's %s is of another model", schemaKey)
		}
		return s, nil
	}
	for _, length := range []int{len(l.FeatureNames), len(l.FeatureTypes), len(named)} {
		if length != 0 && length != features {
			return nil, fmt.Errorf("the model has %d features, but describes %d", features, length)
		}
	}
	inputs, labels := make([]data.Input, features), make([]string, classes)
	for i := range inputs {
		in := &inputs[i]
		if in.Name = fmt.Sprint("f", i); len(l.FeatureNames) > 0 {
			in.Name = l.FeatureNames[i]
		}
		if len(named) > 0 {
			var err error
			if in.Categories, err = named[i].decode(f.Version); err != nil {
				return nil, fmt.Errorf("the categories of %.80q: %w", in.Name, err)
			}
		}
	}
	for i := range labels {
		labels[i] = strconv.Itoa(i)
	}
	s, err := data.RawSchema(inputs, labels)
	if err != nil {
		return nil, fmt.Errorf("the model's features cannot be read from a table: %w", err)
	}
	return s, nil
}

// bytewise is the first version that is known to count a word's length in bytes. Earlier ones count
// characters, and so cut the words after one that is not ASCII in the wrong places.
var bytewise = []int{3, 4}

func (v values) decode(version []int) (names []string, _ error) {
	if v.Offsets == nil {
		for _, n := range v.Values {
			names = append(names, strconv.FormatInt(n, 10))
		}
		return names, nil
	}
	text := make([]byte, len(v.Values))
	for i, b := range v.Values {
		if text[i] = byte(b); text[i] >= utf8.RuneSelf && slices.Compare(version, bytewise) < 0 {
			return nil, errors.New("they are not all ASCII, which XGBoost stores wrongly before 3.4; train with a later one")
		}
	}
	for i := 1; i < len(v.Offsets); i++ {
		from, to := v.Offsets[i-1], v.Offsets[i]
		if from < 0 || to < from || to > len(text) || !utf8.Valid(text[from:to]) {
			return nil, errors.New("they are not text")
		}
		names = append(names, string(text[from:to]))
	}
	return names, nil
}
