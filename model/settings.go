package model

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
)

// A setting is an [Arg] of any type. Its value points to an int from 1 to most, to a float64 that is not negative, to a
// bool, which its name alone sets, or to a string that is one of choices.
type setting struct {
	name    string
	value   any
	most    int
	choices []string
}

// scan is [Options.Scan] for settings.
func (o Options) scan(settings []setting) error {
	var names []string
	for _, s := range settings {
		names = append(names, s.name)
	}
	seen := make([]bool, len(settings))
	for i, text := range o.Args {
		if name, value, isNamed := strings.Cut(text, "="); isNamed || slices.Contains(names, text) {
			if i, text = slices.Index(names, strings.TrimSpace(name)), value; i < 0 {
				return fmt.Errorf("model %q: %w", o.Arch, unknown("setting", name, names...))
			}
		}
		if i >= len(settings) || seen[i] {
			return fault.Inputf("model %q: give each of %s at most once", o.Arch, strings.Join(names, ", "))
		} else if err := o.set(settings[i], strings.TrimSpace(text)); err != nil {
			return err
		}
		seen[i] = true
	}
	return nil
}

func (o Options) set(s setting, text string) (err error) {
	switch value := s.value.(type) {
	case *int:
		*value, err = o.number(s.name, text, s.most)
	case *float64:
		if *value, err = strconv.ParseFloat(text, 64); err != nil || !(*value >= 0) || math.IsInf(*value, 0) {
			return fault.Inputf("model %q: %s %q is not a finite number, 0 or more", o.Arch, s.name, text)
		}
	case *bool:
		if *value = true; text != "" {
			return fault.Inputf("model %q: %s takes no value", o.Arch, s.name)
		}
	case *string:
		if *value = text; !slices.Contains(s.choices, text) {
			return fmt.Errorf("model %q: %w", o.Arch, unknown(s.name, text, s.choices...))
		}
	}
	return err
}

// formatArch writes the settings that are not zero as scan reads them.
func formatArch(name string, settings []setting) string {
	var args []string
	for _, s := range settings {
		switch value := reflect.ValueOf(s.value).Elem(); {
		case value.IsZero():
		case value.Kind() == reflect.Bool:
			args = append(args, s.name)
		default:
			args = append(args, fmt.Sprintf("%s=%v", s.name, value))
		}
	}
	return name + ":" + strings.Join(args, ",")
}
