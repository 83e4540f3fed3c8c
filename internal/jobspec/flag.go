package jobspec

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/cluster/resource"
)

// flagForms read the flags whose text is not simply their field's type, by key.
var flagForms = map[string]func(j *Job, text string) (err error){
	"num_workers": func(j *Job, text string) (err error) {
		j.MinWorkers, j.NumWorkers, err = resource.ParseRange(text)
		return err
	},
	"resources_per_worker": func(j *Job, text string) (err error) {
		j.ResourcesPerWorker, err = resource.Parse(text)
		return err
	},
	"time_limit": func(j *Job, text string) (err error) {
		j.TimeLimit, err = resource.ParseSeconds(text)
		return err
	},
	"validation_path": setValidation,
	"class_weights":   setClassWeights,
	"quantiles":       setQuantiles,
}

// Set gives the setting the value that its flag's text stands for.
func (s Setting) Set(j *Job, text string) (err error) {
	if form := flagForms[s.Key]; form != nil {
		err = form(j, text)
	} else {
		err = s.parse(j, text)
	}
	*j = j.WithGiven(s.Key)
	return err
}

func (s Setting) parse(j *Job, text string) (err error) {
	var value any = text
	switch s.Kind() {
	case reflect.Bool:
		value, err = strconv.ParseBool(text)
	case reflect.Int:
		value, err = strconv.ParseInt(text, 0, strconv.IntSize)
	case reflect.Uint64:
		value, err = strconv.ParseUint(text, 0, 64)
	case reflect.Float64:
		value, err = strconv.ParseFloat(text, 64)
	case reflect.Slice: // a name may have a comma, in quotes
		if value = []string(nil); text != "" {
			value, err = csv.NewReader(strings.NewReader(text)).Read()
		}
	}
	if err != nil {
		return errors.New("it must be " + s.wanted())
	}
	field := s.Value(j)
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	field.Set(reflect.ValueOf(value).Convert(field.Type()))
	return nil
}

// wanted says what the setting's values look like.
func (s Setting) wanted() string {
	return map[reflect.Kind]string{
		reflect.Int: "a whole number", reflect.Uint64: "a whole number, 0 or more", reflect.Float64: "a number",
		reflect.Bool: "true or false", reflect.Slice: "a list of names", reflect.Map: "a set of names with numbers",
		reflect.String: "text",
	}[s.Kind()]
}

func setValidation(j *Job, text string) error {
	j.ValidationPath, j.ValidationFraction = text, 0
	if fraction, err := strconv.ParseFloat(text, 64); err == nil {
		if _, err := os.Stat(text); err != nil { // a folder may be named 2024
			j.ValidationPath, j.ValidationFraction = "", fraction
			*j = j.WithGiven("validation_fraction")
		}
	}
	return nil
}

func setQuantiles(j *Job, list string) error {
	j.Quantiles = nil
	for item := range strings.SplitSeq(list, ",") {
		q, err := strconv.ParseFloat(strings.TrimSpace(item), 64)
		if err != nil || !(q > 0 && q < 1) {
			return fmt.Errorf("%q is not a number between 0 and 1", item)
		}
		j.Quantiles = append(j.Quantiles, q)
	}
	return nil
}

func setClassWeights(j *Job, list string) error {
	j.ClassWeights = map[string]float64{}
	for item := range strings.SplitSeq(list, ",") {
		i := strings.LastIndexByte(item, '=')
		weight, err := strconv.ParseFloat(strings.TrimSpace(item[i+1:]), 64)
		if i < 0 || err != nil || !(weight >= 0) || math.IsInf(weight, 0) {
			return fmt.Errorf("%q is not a class and its weight, such as spam=5", item)
		}
		j.ClassWeights[strings.TrimSpace(item[:i])] = weight
	}
	return nil
}
