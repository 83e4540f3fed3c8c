package jobspec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// A ResumePolicy says what becomes of a setting when a run is resumed.
type ResumePolicy string

const (
	// Changeable settings keep the run's value unless they are given. A change is noted.
	Changeable ResumePolicy = ""
	// Fixed settings keep the run's value, and another is refused. Nor may PBT change them.
	Fixed ResumePolicy = "fixed"
	// Own settings say where a job runs. They are not taken from the run, and a search does not record them.
	Own ResumePolicy = "own"
	// Noted settings are not taken from the run either, but a change is noted.
	Noted ResumePolicy = "noted"
)

// A Setting describes one field of [Job]. Each comment below begins with the tag that it comes from.
type Setting struct {
	// json: the key in a job file, with omitempty.
	Key string
	// flag: the flag's name, if it is not the key with hyphens. With "-" there is no flag, and this is empty.
	Flag string
	// alias: other keys, and so other flags, such as XGBoost's.
	Aliases []string
	// default: the value if it is not given, written as for the flag. A trainer may fill in another first.
	Default string
	// choices: the values that are allowed, with spaces between.
	Choices []string
	// range: the values that are allowed, as an interval such as [0,1) or (0,). Without an upper end, any finite one.
	Range Interval
	// resume: the policy.
	Resume ResumePolicy
	// trainer: the only kind of trainer that has the setting, if there is one.
	Trainer string
	// input: the only kind of data that has the setting, if there is one.
	Input string
	// path: "worker" for a path that every worker reads, or "other". A tenant may name only paths in its own folders.
	Path string
	// inherit: "yes" if a job that starts from another run's weights takes that run's value.
	Inherited bool

	// Doc comes from the field's comment.
	Doc
	field reflect.StructField
}

// Doc is what a field's comment says. The comment's first lines are Help, in which a word in backquotes names the
// flag's value. A line "Default: ..." describes a default that no tag can give, and a line "See ..." links to the
// manual.
type Doc struct{ Section, Help, DefaultNote, Link string }

var settings = func() (all []Setting) {
	for field := range reflect.TypeFor[Job]().Fields() {
		tag := field.Tag.Get
		key, _, _ := strings.Cut(tag("json"), ",")
		if key == "-" || key == GivenKey {
			continue
		}
		s := Setting{
			Key: key, Aliases: strings.Fields(tag("alias")), Default: tag("default"),
			Choices: strings.Fields(tag("choices")), Range: parseInterval(tag("range")),
			Resume:  ResumePolicy(tag("resume")),
			Trainer: tag("trainer"), Input: tag("input"), Path: tag("path"), Inherited: tag("inherit") != "",
			Doc: docs[field.Name], field: field,
		}
		if tag("flag") != "-" {
			s.Flag = cmp.Or(tag("flag"), strings.ReplaceAll(s.Key, "_", "-"))
		}
		all = append(all, s)
	}
	return all
}()

// Settings returns all, in the order of their fields. The caller must not change them.
func Settings() []Setting { return settings }

// Keys returns those of all settings.
func Keys() (keys []string) {
	for _, s := range settings {
		keys = append(keys, s.Key)
	}
	return keys
}

// Lookup finds a setting by its key or an alias.
func Lookup(key string) (Setting, bool) {
	return find(func(s Setting) bool { return s.Key == key || slices.Contains(s.Aliases, key) })
}

// LookupFlag is Lookup for a flag's name too, with hyphens or underscores.
func LookupFlag(name string) (Setting, bool) {
	if s, found := Lookup(strings.ReplaceAll(name, "-", "_")); found {
		return s, true
	}
	return find(func(s Setting) bool { return name != "" && s.Flag == strings.ReplaceAll(name, "_", "-") })
}

func find(is func(Setting) bool) (Setting, bool) {
	if i := slices.IndexFunc(settings, is); i >= 0 {
		return settings[i], true
	}
	return Setting{}, false
}

// Field returns the name of the setting's field.
func (s Setting) Field() string { return s.field.Name }

// Kind returns that of the setting's values.
func (s Setting) Kind() reflect.Kind {
	if s.field.Type.Kind() == reflect.Pointer {
		return s.field.Type.Elem().Kind()
	}
	return s.field.Type.Kind()
}

// Value returns the setting's field of a job.
func (s Setting) Value(j *Job) reflect.Value {
	return reflect.ValueOf(j).Elem().Field(s.field.Index[0])
}

// Describe returns the help of the setting, with its choices.
func (s Setting) Describe() string {
	if len(s.Choices) == 0 {
		return s.Help
	}
	last := len(s.Choices) - 1
	first, rest, more := strings.Cut(s.Help, ". ")
	first += ": " + strings.Join(s.Choices[:last], ", ") + " or " + s.Choices[last]
	if more {
		return first + ". " + rest
	}
	return first
}

// DescribeDefault returns the default in words, or "" if it is the zero value.
func (s Setting) DescribeDefault() string { return cmp.Or(s.DefaultNote, s.Default) }

// Paths returns the files and folders that a job names: all, or only those that every worker reads.
func Paths(j Job, onlyWorkers bool) (paths []string) {
	if j.ChatTemplate == "none" {
		j.ChatTemplate = ""
	}
	for _, s := range settings {
		if s.Path != "" && !s.isZero(&j) && (s.Path == "worker" || !onlyWorkers) {
			paths = append(paths, s.Value(&j).String())
		}
	}
	return paths
}
