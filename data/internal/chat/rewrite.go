package chat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ownPrefix starts the names that a rewritten template has for this package's functions and variables.
const ownPrefix = "_gyre_"

const stringPattern = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`

var (
	tagPattern = regexp.MustCompile(
		`(?s)\{#.*?#\}|\{\{(?:` + stringPattern + `|[^"'])*?\}\}|\{%(?:` + stringPattern + `|[^"'])*?%\}`)
	openingPattern = regexp.MustCompile(`\{[{%#]`)
	wordPattern    = regexp.MustCompile(`(?s)` + stringPattern + `|\d+\.\d+(?:[eE][-+]?\d+)?|\w+|\*\*|//|[=!<>]=|\S`)
	namePattern    = regexp.MustCompile(`^[A-Za-z_]\w*$`)

	// After one of these, a sign starts an operand.
	operators = strings.Fields("and or not in is if else ( [ { , : = < > == != <= >= + - ~ * ** / // %")
	// These are this package's own, as filters and as methods. The methods that it lacks are the library's filters.
	ownFilters = strings.Fields("tojson string trim join replace indent list map dictsort")
	ownMethods = strings.Fields("split strip lstrip rstrip startswith endswith replace find format")
	asFilters  = strings.Fields("items title capitalize")
	// The sandbox of Transformers refuses these methods, which change their value.
	mutators = strings.Fields("append pop insert update")
)

// A rewriter turns a template into one that has only tags, on the same lines.
type rewriter struct {
	out          []string
	texts, calls []string
	scopes       []scope
}

// A scope is an open loop or macro.
type scope struct {
	// opening is the place in out of its tag, which has an empty piece before and after it.
	opening      int
	targets, set []string
}

// rewrite applies Jinja's control of white space, with trim_blocks and lstrip_blocks, and rewrites each tag.
func (w *rewriter) rewrite(source string) (string, error) {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	line, counted := 1, 0
	for at := 0; at < len(source); {
		start := len(source)
		if found := openingPattern.FindStringIndex(source[at:]); found != nil {
			start = at + found[0]
		}
		lines := strings.Count(source[counted:start], "\n")
		if line, counted = line+lines, start; start == len(source) {
			w.text(source[at:])
			break
		}
		found := tagPattern.FindStringIndex(source[start:])
		if found == nil || found[0] > 0 {
			return "", fmt.Errorf("line %d: a tag is never closed", line)
		}
		end := start + found[1]
		kind := source[start+1]
		before, inside, after := cutSigns(source[start+2 : end-2])
		text := source[at:start]
		switch indented := strings.LastIndexByte(source[:start], '\n') + 1 - at; {
		case before == "-":
			text = strings.TrimRightFunc(text, isSpace)
		case before == "" && kind != '{' && indented >= 0 && strings.TrimFunc(text[indented:], isSpace) == "":
			text = text[:indented]
		}
		w.text(text)
		w.out = append(w.out, "{#"+strings.Repeat("\n", lines)+"#}")
		if err := w.tag(kind, inside); err != nil {
			return "", fmt.Errorf("line %d: %w", line, err)
		}
		rest := source[end:]
		if after == "-" {
			rest = strings.TrimLeftFunc(rest, isSpace)
		} else if after == "" && kind != '{' {
			rest = strings.TrimPrefix(rest, "\n")
		}
		at = len(source) - len(rest)
	}
	return strings.Join(w.out, ""), nil
}

// cutSigns takes the marks for white space off the inside of a tag.
func cutSigns(tag string) (before, inside, after string) {
	if strings.HasPrefix(tag, "-") || strings.HasPrefix(tag, "+") {
		before, tag = tag[:1], tag[1:]
	}
	if strings.HasSuffix(tag, "-") || strings.HasSuffix(tag, "+") {
		tag, after = tag[:len(tag)-1], tag[len(tag)-1:]
	}
	return before, tag, after
}

// own returns the name by which the template calls one of this package's functions.
func (w *rewriter) own(name string) string {
	if !slices.Contains(w.calls, name) {
		w.calls = append(w.calls, name)
	}
	return ownPrefix + name
}

func (w *rewriter) call(name string, args ...string) string {
	return "{{ " + w.own(name) + "(" + strings.Join(args, ", ") + ") }}"
}

func (w *rewriter) text(text string) {
	if text != "" {
		w.out, w.texts = append(w.out, w.call("text", strconv.Itoa(len(w.texts)))), append(w.texts, text)
	}
}

func (w *rewriter) tag(kind byte, inside string) error {
	if kind == '#' {
		return nil
	}
	words, err := lex(inside)
	switch {
	case err != nil:
		return err
	case kind == '{':
		w.out = append(w.out, w.call("print", w.expression(words)))
		return nil
	}
	switch keyword, rest := words[0], words[1:]; keyword {
	case "set":
		return w.assignment(rest)
	case "for":
		return w.loop(rest)
	case "macro", "call":
		var parameters []string
		for i := 1; i < len(rest) && keyword == "macro"; i++ {
			if (rest[i-1] == "(" || rest[i-1] == ",") && namePattern.MatchString(rest[i]) {
				parameters = append(parameters, rest[i])
			}
		}
		w.open(keyword+" "+w.expression(rest), nil)
		w.out = append(w.out, w.call("enter", parameters...))
	case "endmacro", "endcall":
		w.out = append(w.out, w.call("leave"))
		return w.close(keyword)
	case "endfor":
		return w.close(keyword)
	case "if", "elif", "else", "endif", "endset", "break", "continue", "generation", "endgeneration":
		w.out = append(w.out, "{% "+keyword+" "+w.expression(rest)+" %}")
	default:
		return fmt.Errorf("the tag %.40q is not supported", keyword)
	}
	return nil
}

func (w *rewriter) assignment(words []string) error {
	target, assigned := words, []string(nil)
	if i := slices.Index(words, "="); i >= 0 {
		target, assigned = words[:i], words[i+1:]
	}
	name, namespace := strings.Join(target, ""), ""
	switch {
	case len(target) == 3 && target[1] == "." && assigned != nil:
		namespace = target[0]
	case len(target) != 1:
		return fmt.Errorf("setting %.40q is not supported", name)
	case len(w.scopes) > 0:
		inner := &w.scopes[len(w.scopes)-1]
		inner.set = append(inner.set, name)
	}
	if assigned != nil {
		name += " = (" + w.expression(assigned) + ")|" + w.own("handle") + "(" + namespace + ")"
	}
	w.out = append(w.out, "{% set "+name+" %}")
	return nil
}

func (w *rewriter) loop(words []string) error {
	in := slices.Index(words, "in")
	if in < 0 || words[len(words)-1] == "recursive" {
		return errors.New(`a loop needs "in", and cannot be recursive`)
	}
	targets := slices.DeleteFunc(slices.Clone(words[:in]), func(s string) bool { return !namePattern.MatchString(s) })
	words = words[in+1:]
	// In a loop's condition, the library has the whole pair under the second name.
	if condition := slices.Index(words, "if"); condition >= 0 && len(targets) == 2 {
		for i := condition + 1; i < len(words); i++ {
			if place := slices.Index(targets, words[i]); place >= 0 && words[i-1] != "." {
				words[i] = fmt.Sprintf("%s[%d]", targets[1], place)
			}
		}
	}
	w.open("for "+strings.Join(targets, ", ")+" in "+w.expression(words), targets)
	w.out = append(w.out, w.call("step", targets...))
	return nil
}

func (w *rewriter) open(tag string, targets []string) {
	w.scopes = append(w.scopes, scope{opening: len(w.out) + 1, targets: targets})
	w.out = append(w.out, "", "{% "+tag+" %}", "")
}

// close has each turn of a loop start from the variables outside it. In the library it would see the last turn's.
func (w *rewriter) close(keyword string) error {
	if len(w.scopes) == 0 {
		return fmt.Errorf("%q ends nothing", keyword)
	}
	s := w.scopes[len(w.scopes)-1]
	w.scopes, w.out = w.scopes[:len(w.scopes)-1], append(w.out, "{% "+keyword+" %}")
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.set))) {
		if keyword == "endfor" && !slices.Contains(s.targets, name) {
			outer := fmt.Sprint(ownPrefix, s.opening, name)
			w.out[s.opening-1] += "{% set " + outer + " = " + name + " %}"
			w.out[s.opening+1] += "{% set " + name + " = " + outer + " %}"
		}
	}
	return nil
}

// expression meters the operators that make values grow, and renames the functions that are this package's.
func (w *rewriter) expression(words []string) string {
	var out strings.Builder
	at := func(i int) string {
		if i < 0 || i >= len(words) {
			return ""
		}
		return words[i]
	}
	for i := 0; i < len(words); i++ {
		word, before := words[i], at(i-1)
		binary := before != "" && !slices.Contains(operators, before)
		switch method := at(i + 1); {
		case binary && (word == "+" || word == "~"):
			word = "|" + w.own("handle") + " " + word
		case binary && word == "*":
			word = "|" + w.own("factor") + " *"
		case before == "|" && slices.Contains(ownFilters, word), word == "strftime_now" && before != ".",
			word == "range" && before != "." && method == "(":
			word = w.own(word)
		case word == "sequence" && (before == "is" || before == "not" && at(i-2) == "is"):
			word = "iterable"
		case word == "attribute" && before == "(" && slices.Contains(unkeyed, at(i-2)):
			word = w.own("refuse") + "('" + at(i-2) + "(attribute=...)'), " + word
		case word != "." || at(i+2) != "(":
		case slices.Contains(ownMethods, method):
			word, i = "|"+w.own(method), i+1
		case method == "join":
			word, i = "|"+w.own("joining"), i+1
		case slices.Contains(asFilters, method):
			word = "|"
		case slices.Contains(mutators, method):
			word, i = "|"+w.own("refuse")+"('"+method+"')", i+1
		}
		out.WriteString(word + " ")
	}
	return out.String()
}

// unkeyed are the filters whose attribute the library would ignore.
var unkeyed = strings.Fields("sort unique min max sum")

// lex cuts the inside of a tag into words. It joins adjacent strings, and spells them as the library reads them.
func lex(tag string) (words []string, _ error) {
	depth := 0
	for _, word := range wordPattern.FindAllString(tag, -1) {
		switch word[0] {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		case '"', '\'':
			word = `"` + stringEscaper.Replace(unescape(word[1:max(len(word)-1, 1)])) + `"`
			if n := len(words) - 1; n >= 0 && words[n][0] == '"' {
				word, words = strings.TrimSuffix(words[n], `"`)+word[1:], words[:n]
			}
		}
		if depth < 0 || depth > maxDepth {
			break
		}
		words = append(words, word)
	}
	if depth != 0 || len(words) == 0 {
		return nil, fmt.Errorf("the tag is empty, or its brackets do not match or nest past %d", maxDepth)
	}
	return words, nil
}

var stringEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// unescape reads the inside of a string of Python, in which an unknown escape stays as it is.
func unescape(text string) string {
	var plain []byte
	for text != "" {
		quote := byte('"')
		if strings.HasPrefix(text, `\'`) {
			quote = '\''
		}
		if r, _, rest, err := strconv.UnquoteChar(text, quote); err == nil {
			plain, text = utf8.AppendRune(plain, r), rest
		} else {
			plain, text = append(plain, text[0]), text[1:]
		}
	}
	return string(plain)
}
