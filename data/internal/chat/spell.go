package chat

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// A speller writes values as Python's json.dumps does or, unless json is set, as its repr does.
type speller struct {
	strings.Builder
	json, ascii, sorted bool
	comma, colon        string
	// indent applies if lines is set.
	indent string
	lines  bool
}

// str is Python's.
func str(v value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined():
		return ""
	}
	s := speller{comma: ", ", colon: ": "}
	s.value(v, 0)
	return s.String()
}

// toJSON is the filter that Transformers defines.
func toJSON(_ *rendering, a arguments) (value, error) {
	s := speller{
		json: true, ascii: a.get(1, "ensure_ascii").IsTruthy(), sorted: a.get(4, "sort_keys").IsTruthy(),
		comma: ", ", colon: ": ",
	}
	if indent := a.get(2, "indent"); !indent.IsUndefined() {
		s.lines, s.indent, s.comma = true, margin(indent), ","
	}
	if separators := a.get(3, "separators"); !separators.IsUndefined() {
		s.comma, s.colon = separators.AsList().Get(0).AsString(), separators.AsList().Get(1).AsString()
	}
	if s.value(a.list[0], 0); s.Len() > maxOutput {
		return value{}, errLong
	}
	return jinja.NewString(s.String()), nil
}

// value stops once the text is past the limit.
func (s *speller) value(v value, depth int) {
	switch {
	case v.IsString():
		s.quote(v.AsString())
	case v.IsFloat():
		s.float(v.AsFloat())
	case v.IsList():
		items := v.AsList().Items
		s.each("[]", len(items), depth, func(i int) { s.value(items[i], depth+1) })
	case v.IsDict():
		keys := v.AsDict().Keys
		if s.sorted {
			keys = slices.Sorted(slices.Values(keys))
		}
		s.each("{}", len(keys), depth, func(i int) {
			s.quote(keys[i])
			s.WriteString(s.colon)
			s.value(member(v, keys[i]), depth+1)
		})
	case !s.json:
		s.WriteString(v.String())
	case v.IsBool(), v.IsInt():
		s.WriteString(strings.ToLower(v.String()))
	default:
		s.WriteString("null")
	}
}

func (s *speller) each(brackets string, n, depth int, item func(i int)) {
	newLine := func(depth int) {
		if s.lines && n > 0 {
			s.WriteString("\n" + strings.Repeat(s.indent, depth))
		}
	}
	s.WriteString(brackets[:1])
	for i := 0; i < n && s.Len() <= maxOutput; i++ {
		if i > 0 {
			s.WriteString(s.comma)
		}
		newLine(depth + 1)
		item(i)
	}
	newLine(depth)
	s.WriteString(brackets[1:])
}

func (s *speller) float(x float64) {
	if size := math.Abs(x); size != 0 && (size < 1e-4 || size >= 1e16) {
		s.WriteString(strconv.FormatFloat(x, 'e', -1, 64))
	} else if s.WriteString(strconv.FormatFloat(x, 'f', -1, 64)); x == math.Trunc(x) {
		s.WriteString(".0")
	}
}

func (s *speller) quote(text string) {
	mark := '\''
	if s.json || strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		mark = '"'
	}
	s.WriteRune(mark)
	for _, r := range text {
		switch escape := strings.IndexRune("\n\r\t\b\f", r); {
		case r == mark || r == '\\':
			s.WriteString(`\` + string(r))
		case escape >= 0 && (s.json || escape < 3):
			s.WriteString(`\` + "nrtbf"[escape:escape+1])
		case s.json && (r < ' ' || s.ascii && r > '~'):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&s.Builder, `\u%04x`, unit)
			}
		case s.json || unicode.IsPrint(r):
			s.WriteRune(r)
		case r <= unicode.MaxLatin1:
			fmt.Fprintf(&s.Builder, `\x%02x`, r)
		default:
			s.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	s.WriteRune(mark)
}
