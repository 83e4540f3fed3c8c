package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/serve/internal/api"
)

// A Signature describes a model's inputs and output. A function's is empty.
type Signature struct {
	Fields []data.Field `json:"fields,omitempty"`
	// Output is "class", "number", "text", "heads" for several labels, a list or quantiles, or "" for any JSON.
	Output  string   `json:"output,omitempty"`
	Classes []string `json:"classes,omitempty"`
	// Context is that of a language model, whose replicas answer streams. Embedding is the length of a sentence's.
	Context   int `json:"context,omitempty"`
	Embedding int `json:"embedding,omitempty"`
}

// A Stage is one step of a graph.
type Stage struct {
	Name string
	// Inputs name earlier stages, or the Request. With several, a row is an object that has each one's under its name.
	Inputs []string
	// Pool is nil for the stage that averages its inputs.
	Pool      *Pool
	Signature Signature
}

// A Graph is one version of what an endpoint serves. Its last stage gives the answers. It never changes.
type Graph struct {
	Version int
	Stages  []Stage

	users sync.WaitGroup // the requests in flight, however often it has been served
}

// Drain waits for the graph's requests to end. No endpoint may be serving it, then or later.
func (g *Graph) Drain() { g.users.Wait() }

func (g *Graph) stage(name string) int {
	for i, s := range g.Stages {
		if s.Name == name {
			return i
		}
	}
	return -1
}

// Check fails if a stage averages models with different kinds of output. Call it once the signatures are known.
func (g *Graph) Check() error {
	for _, s := range g.Stages {
		var first *Stage
		for _, name := range s.Inputs {
			if s.Pool != nil {
				continue
			}
			input := &g.Stages[g.stage(name)]
			switch output := input.Signature.Output; {
			case output == "" && input.Signature.Fields == nil: // a function, which may give anything
				continue
			case output == "":
				return fault.Inputf("stage %s cannot average %s, which retrieves items or predicts several values",
					s.Name, input.Name)
			case output == "heads":
				return fault.Inputf("stage %s cannot average %s, which predicts several labels, a list or quantiles",
					s.Name, input.Name)
			}
			first = cmp.Or(first, input)
			if a, b := first.Signature, input.Signature; b.Output == "text" ||
				!slices.Equal(slices.Sorted(slices.Values(a.Classes)), slices.Sorted(slices.Values(b.Classes))) {
				return fault.Inputf(
					"stage %s cannot average %s and %s: they must be regressions, or classifications with the "+
						"same classes", s.Name, first.Name, input.Name)
			}
		}
	}
	return nil
}

// signature returns the whole graph's. Its fields are those of all models that read the request, or none if a function
// does.
func (g *Graph) signature() Signature {
	last := g.Stages[len(g.Stages)-1]
	for last.Pool == nil {
		last = g.Stages[g.stage(last.Inputs[0])]
	}
	whole, seen := Signature{Output: last.Signature.Output, Classes: last.Signature.Classes}, map[string]bool{}
	for _, s := range g.Stages {
		if len(s.Inputs) != 1 || s.Inputs[0] != api.Request {
			continue
		} else if s.Signature.Fields == nil {
			whole.Fields = nil
			break
		}
		for _, f := range s.Signature.Fields {
			if !seen[f.Name] {
				seen[f.Name], whole.Fields = true, append(whole.Fields, f)
			}
		}
	}
	return whole
}

// run starts each stage as soon as its inputs are done.
func (g *Graph) run(ctx context.Context, rows [][]byte) ([][]byte, error) {
	if len(g.Stages) == 1 {
		return g.Stages[0].run(ctx, "", [][][]byte{rows})
	}
	results := make([]func() ([][]byte, error), len(g.Stages))
	for i, s := range g.Stages {
		results[i] = sync.OnceValues(func() (_ [][]byte, err error) {
			inputs := make([][][]byte, len(s.Inputs))
			for j, name := range s.Inputs {
				if inputs[j] = rows; name != api.Request {
					if inputs[j], err = results[g.stage(name)](); err != nil {
						return nil, err
					}
				}
			}
			return s.run(ctx, fmt.Sprintf("stage %s: ", s.Name), inputs)
		})
	}
	var all sync.WaitGroup
	defer all.Wait()
	for _, result := range results[:len(results)-1] {
		all.Go(func() { _, _ = result() })
	}
	return results[len(results)-1]()
}

func (s *Stage) run(ctx context.Context, prefix string, inputs [][][]byte) (_ [][]byte, err error) {
	var answers []Answer
	switch {
	case s.Pool == nil:
		answers = average(inputs)
	case len(inputs) == 1:
		answers, err = s.Pool.Do(ctx, inputs[0])
	default:
		answers, err = s.Pool.Do(ctx, join(s.Inputs, inputs))
	}
	if err != nil {
		return nil, fmt.Errorf("%s%w", prefix, err)
	}
	out := make([][]byte, len(answers))
	for i, a := range answers {
		if out[i] = a.Text; a.Status != 0 {
			return nil, statusErrorf(a.Status, "%srow %d (instances[%d]): %s", prefix, i+1, i, a.Text)
		}
	}
	return out, nil
}

func join(names []string, inputs [][][]byte) [][]byte {
	rows := make([][]byte, len(inputs[0]))
	for i := range rows {
		for j, name := range names {
			rows[i] = fmt.Appendf(rows[i], `,"%s":%s`, name, inputs[j][i])
		}
		rows[i] = append(rows[i], '}')
		rows[i][0] = '{'
	}
	return rows
}

// average gives the mean of regressions' values, or of classes' probabilities along with the likeliest.
func average(inputs [][][]byte) []Answer {
	answers := make([]Answer, len(inputs[0]))
	for i := range answers {
		var mean prediction
		for j, input := range inputs {
			p, err := parsePrediction(input[i])
			if j == 0 {
				mean.classes, mean.probabilities = p.classes, make([]float64, len(p.classes))
			}
			if err != nil || !mean.add(p, 1/float64(len(inputs))) {
				answers[i] = Answer{
					[]byte("only regressions, or classifications with the same classes, can be averaged"),
					http.StatusInternalServerError,
				}
			}
		}
		if answers[i].Status == 0 {
			answers[i].Text = NewWriter(mean.classes).Append(nil, "", mean.value, mean.probabilities)
		}
	}
	return answers
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text)
	return quoted
}
