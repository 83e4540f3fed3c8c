package chat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

type value = jinja.Value

// A rendering counts what one run of a template has used.
type rendering struct {
	*Template
	printed, handled, steps, depth int
	deadline                       time.Time
}

// arguments start with the value that a filter or a method is applied to.
type arguments struct {
	list  []value
	named map[string]value
}

// get returns an argument by its place or its name. One that is None or left out is undefined.
func (a arguments) get(place int, name string) value {
	v := a.named[name]
	if place < len(a.list) {
		v = a.list[place]
	}
	if v.IsNone() {
		return jinja.Undefined()
	}
	return v
}

func (a arguments) text(place int) string { return str(a.list[place]) }

func (a arguments) number(place int, name string, otherwise int) int {
	if v := a.get(place, name); !v.IsUndefined() {
		return int(v.AsInt())
	}
	return otherwise
}

// A function may panic on the wrong kind of value.
type function func(*rendering, arguments) (value, error)

var functions = map[string]function{
	"text":  func(r *rendering, a arguments) (value, error) { return r.print(r.texts[a.list[0].AsInt()]) },
	"print": func(r *rendering, a arguments) (value, error) { return r.print(a.text(0)) },
	"step":  (*rendering).step,
	"enter": func(r *rendering, a arguments) (value, error) {
		if r.depth++; r.depth > maxDepth {
			return value{}, fmt.Errorf("macros nest past the limit of %d", maxDepth)
		}
		return r.step(a)
	},
	"leave": func(r *rendering, _ arguments) (value, error) {
		r.depth--
		return value{}, nil
	},
	"handle": func(r *rendering, a arguments) (value, error) { return a.list[0], r.handle(a.list[0], a.get(1, ""), 0) },
	"factor": func(_ *rendering, a arguments) (value, error) {
		if !a.list[0].IsNumber() {
			return value{}, errors.New("* is supported only for numbers")
		}
		return a.list[0], nil
	},
	"refuse": func(_ *rendering, a arguments) (value, error) {
		return value{}, fmt.Errorf("%s is not supported", a.text(len(a.list)-1))
	},
	"range":        (*rendering).count,
	"strftime_now": func(r *rendering, a arguments) (value, error) { return strftime(r.date, a.text(0)) },

	"tojson": toJSON,
	"string": func(_ *rendering, a arguments) (value, error) { return jinja.NewString(a.text(0)), nil },
	"list":   func(_ *rendering, a arguments) (value, error) { return jinja.NewList(elements(a.list[0])), nil },
	"map":    mapped,
	"dictsort": func(_ *rendering, a arguments) (value, error) {
		if len(a.list)+len(a.named) > 1 {
			return value{}, errors.New("dictsort is supported only without arguments")
		}
		d := a.list[0].AsDict()
		keys, pairs := d.OrderedKeys(), []value(nil)
		slices.SortStableFunc(
			keys,
			func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) },
		)
		for _, key := range keys {
			pairs = append(pairs, jinja.NewList([]value{jinja.NewString(key), d.Data[key]}))
		}
		return jinja.NewList(pairs), nil
	},
	"join": func(_ *rendering, a arguments) (value, error) {
		return join(texts(attributes(a.list[0], a.get(2, "attribute"), value{})), str(a.get(1, "d")))
	},
	"joining": func(_ *rendering, a arguments) (value, error) { return join(texts(elements(a.list[1])), a.text(0)) },
	"indent":  indent,

	"trim":       stripping(strings.TrimFunc),
	"strip":      stripping(strings.TrimFunc),
	"lstrip":     stripping(strings.TrimLeftFunc),
	"rstrip":     stripping(strings.TrimRightFunc),
	"startswith": matching(strings.HasPrefix),
	"endswith":   matching(strings.HasSuffix),
	"split":      split,
	"replace": func(_ *rendering, a arguments) (value, error) {
		text, old, with := a.text(0), a.text(1), a.text(2)
		if len(text)+strings.Count(text, old)*(len(with)-len(old)) > maxOutput {
			return value{}, errLong
		}
		return jinja.NewString(strings.Replace(text, old, with, a.number(3, "count", -1))), nil
	},
	"find": func(_ *rendering, a arguments) (value, error) {
		if len(a.list) > 2 {
			return value{}, errors.New("find is supported only for a whole string")
		} else if before, _, found := strings.Cut(a.text(0), a.text(1)); found {
			return jinja.NewInt(int64(utf8.RuneCountInString(before))), nil
		}
		return jinja.NewInt(-1), nil
	},
	"format": func(_ *rendering, a arguments) (value, error) {
		var parts []string
		for i, part := range strings.Split(a.text(0), "{}") {
			if strings.ContainsAny(part, "{}") {
				return value{}, errors.New("format is supported only with {}")
			} else if i > 0 {
				parts = append(parts, a.text(i))
			}
			parts = append(parts, part)
		}
		return join(parts, "")
	},
}

var (
	errLong = fmt.Errorf("a text grows past the limit of %d MiB", maxOutput>>20)
	errWork = errors.New("it does more work than the limit allows")
)

func (r *rendering) print(text string) (value, error) {
	if r.printed += len(text); r.printed > maxOutput {
		return value{}, errLong
	}
	return jinja.NewString(text), nil
}

// step counts a turn of a loop or a call of a macro, which is given its variables.
func (r *rendering) step(a arguments) (value, error) {
	if r.steps++; r.steps > maxSteps || time.Now().After(r.deadline) {
		return value{}, errWork
	}
	return value{}, r.handle(jinja.NewList(a.list), value{}, 0)
}

// handle counts a value's size. It refuses one that holds the namespace that it is to be stored in.
func (r *rendering) handle(v, namespace value, depth int) error {
	const valueBytes = 32
	var inside []value
	switch r.handled += valueBytes; {
	case r.handled > maxHandled || depth > 2*maxDepth:
		return errWork
	case v.IsString():
		if r.handled += len(v.AsString()); len(v.AsString()) > maxOutput {
			return errLong
		}
	case v.IsList():
		inside = v.AsList().Items
	case v.IsDict() && namespace.IsDict() && v.AsDict() == namespace.AsDict():
		return errors.New("a namespace cannot hold itself")
	case v.IsDict():
		for _, member := range v.AsDict().Data {
			inside = append(inside, member)
		}
	}
	for _, item := range inside {
		if err := r.handle(item, namespace, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// count is range.
func (r *rendering) count(a arguments) (value, error) {
	from, to, by := a.number(0, "", 0), a.number(1, "", 0), a.number(2, "", 1)
	if len(a.list) == 1 {
		from, to = 0, from
	}
	var numbers []value
	for i := from; by >= 0 && i < to || by < 0 && i > to; i += by {
		if r.steps++; r.steps > maxSteps {
			return value{}, errWork
		}
		numbers = append(numbers, jinja.NewInt(int64(i)))
	}
	return jinja.NewList(numbers), nil
}

// elements returns what a loop over a value goes through.
func elements(v value) (items []value) {
	switch {
	case v.IsUndefined():
		return nil
	case v.IsDict():
		return values(v.AsDict().Keys)
	case v.IsString():
		return values(strings.Split(v.AsString(), ""))
	}
	return v.AsList().Items
}

func values(texts []string) (items []value) {
	for _, text := range texts {
		items = append(items, jinja.NewString(text))
	}
	return items
}

func texts(items []value) (texts []string) {
	for _, item := range items {
		texts = append(texts, str(item))
	}
	return texts
}

// attributes returns a member of each element, by a path such as "function.name", or with no path the elements.
func attributes(v, path, otherwise value) []value {
	items := slices.Clone(elements(v))
	for i := 0; i < len(items) && !path.IsUndefined(); i++ {
		for key := range strings.SplitSeq(path.AsString(), ".") {
			items[i] = member(items[i], key)
		}
		if items[i].IsUndefined() {
			items[i] = otherwise
		}
	}
	return items
}

func mapped(r *rendering, a arguments) (_ value, err error) {
	items := attributes(a.list[0], a.named["attribute"], a.named["default"])
	for i := 0; i < len(items) && len(a.list) > 1 && err == nil; i++ {
		each := arguments{append([]value{items[i]}, a.list[2:]...), a.named}
		switch filter := a.text(1); filter {
		case "tojson":
			items[i], err = toJSON(r, each)
		case "trim":
			items[i], err = stripping(strings.TrimFunc)(r, each)
		case "string":
			items[i] = jinja.NewString(each.text(0))
		case "upper":
			items[i] = jinja.NewString(strings.ToUpper(each.text(0)))
		case "lower":
			items[i] = jinja.NewString(strings.ToLower(each.text(0)))
		default:
			err = fmt.Errorf("map with the filter %q is not supported", filter)
		}
	}
	return jinja.NewList(items), err
}

func join(parts []string, between string) (value, error) {
	size := 0
	for _, part := range parts {
		size += len(part) + len(between)
	}
	if size > maxOutput {
		return value{}, errLong
	}
	return jinja.NewString(strings.Join(parts, between)), nil
}

// margin returns an indent that is given as text or as a width.
func margin(v value) string {
	const widest = 256
	if v.IsString() {
		return v.AsString()[:min(len(v.AsString()), widest)]
	}
	return strings.Repeat(" ", int(min(v.AsInt(), widest)))
}

func indent(_ *rendering, a arguments) (value, error) {
	pad, parts := "    ", []string(nil)
	if width := a.get(1, "width"); !width.IsUndefined() {
		pad = margin(width)
	}
	for i, line := range strings.SplitAfter(a.text(0), "\n") {
		blank := line == "" || line == "\n"
		if i == 0 && a.get(2, "first").IsTruthy() || i > 0 && (!blank || a.get(3, "blank").IsTruthy()) {
			parts = append(parts, pad)
		}
		parts = append(parts, line)
	}
	return join(parts, "")
}

// isSpace is Python's isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f' }

func stripping(trim func(string, func(rune) bool) string) function {
	return func(_ *rendering, a arguments) (value, error) {
		drop := isSpace
		if chars := a.get(1, "chars"); !chars.IsUndefined() {
			drop = func(r rune) bool { return strings.ContainsRune(chars.AsString(), r) }
		}
		return jinja.NewString(trim(a.text(0), drop)), nil
	}
}

func matching(has func(text, part string) bool) function {
	return func(_ *rendering, a arguments) (value, error) {
		text, parts := a.list[0].AsString(), a.list[1:2]
		if parts[0].IsList() {
			parts = parts[0].AsList().Items
		}
		return jinja.NewBool(
			slices.ContainsFunc(parts, func(part value) bool { return has(text, part.AsString()) }),
		), nil
	}
}

func split(_ *rendering, a arguments) (value, error) {
	text, most := a.list[0].AsString(), a.number(2, "maxsplit", -1)
	if separator := a.get(1, "sep"); !separator.IsUndefined() {
		if most >= 0 {
			most++
		}
		return jinja.NewList(values(strings.SplitN(text, separator.AsString(), most))), nil
	}
	var parts []string
	for text = strings.TrimLeftFunc(text, isSpace); text != ""; text = strings.TrimLeftFunc(text, isSpace) {
		end := strings.IndexFunc(text, isSpace)
		if end < 0 || len(parts) == most {
			end = len(text)
		}
		parts, text = append(parts, text[:end]), text[end:]
	}
	return jinja.NewList(values(parts)), nil
}

var datePattern = regexp.MustCompile(`%-?.`)

var dateLayouts = map[string]string{
	"%Y":  "2006",
	"%y":  "06",
	"%m":  "01",
	"%d":  "02",
	"%-m": "1",
	"%-d": "2",
	"%e":  "_2",
	"%j":  "002",
	"%F":  time.DateOnly,
	"%B":  "January",
	"%b":  "Jan",
	"%A":  "Monday",
	"%a":  "Mon",
	"%H":  "15",
	"%I":  "03",
	"%M":  "04",
	"%S":  "05",
	"%p":  "PM",
	"%%":  "%",
}

func strftime(date time.Time, format string) (_ value, err error) {
	text := datePattern.ReplaceAllStringFunc(format, func(code string) string {
		if dateLayouts[code] == "" {
			err = fmt.Errorf("%s in a date is not supported", code)
		}
		return date.Format(dateLayouts[code])
	})
	return jinja.NewString(text), err
}
