package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gyre/gyre/internal/base/fault"
)

// An Architecture is a family of networks that a [Spec] or a job can name, as in "mlp:256,256". See [Register].
type Architecture struct {
	// Name is what comes before the colon.
	Name string
	// Example shows the name with its arguments, in errors and help. It is Name by default.
	Example string
	// Input is "table", "images", "text" or "graph", or "" if any row of numbers will do.
	Input string
	// Activation is the default of [Spec].Activation. If it is "", the architecture chooses its own.
	Activation string
	// EmbedsIDs asks for a table's categories as ids at the end of each row. See [Options.SplitIDs].
	EmbedsIDs bool
	// BinsNumbers asks for a piecewise-linear encoding of a table's numbers as well.
	BinsNumbers bool
	// Retrieves says that the label is an item's id, and needs EmbedsIDs. The network then gives a query's vector and
	// its item's side by side, each from only its own [Column]s, and trains on [InBatchSoftmax].
	Retrieves bool
	// TableRecipe asks for the training defaults of "tabular": robust scaling, AdamW with restarts, and a batch that
	// grows with the data. Retrieves implies it.
	TableRecipe bool
	// Configure checks the options and returns the network. It is called often, so it leaves all work to Build.
	Configure func(Options) (Network, error)
	// Published, if it is set, lets a job start from a Hugging Face model of this architecture.
	Published *Published
}

// A Network is an [Architecture] with its options chosen.
type Network struct {
	// Needs is what the network expects of its data. Its Input is taken from the Architecture.
	Needs Needs
	// Build returns the layers. It is given the number of outputs and, if it is known, the shape of an input row.
	Build func(outputs int, shape []int) Layer
	// Loss, if it is set, is what a declared job trains on.
	Loss Cost

	settings []setting
}

var registry = struct {
	sync.RWMutex
	byName map[string]Architecture
}{byName: map[string]Architecture{}}

// Register adds an architecture. Call it from an init function, so that every worker and every program that opens the
// checkpoint has it too. It panics if the entry is not valid, or if its name or model type is taken.
func Register(a Architecture) {
	registry.Lock()
	defer registry.Unlock()
	if err := a.check(registry.byName); err != nil {
		panic(fmt.Sprintf("model.Register(%q): %v", a.Name, err))
	}
	a.Example = cmp.Or(a.Example, a.Name)
	registry.byName[a.Name] = a
}

func (a Architecture) check(others map[string]Architecture) error {
	inputs := []string{"table", "images", "text", "graph"}
	switch {
	case a.Name == "" || strings.ContainsAny(a.Name, ":, "):
		return fault.Inputf("the name must not be empty, or have a colon, a comma or a space")
	case others[a.Name].Name != "":
		return fault.Inputf("the name is already registered")
	case a.Configure == nil:
		return fault.Inputf("Configure is nil")
	case a.Input != "" && !slices.Contains(inputs, a.Input):
		return unknown("input", a.Input, inputs...)
	case a.EmbedsIDs && a.Input != "table" && a.Input != "":
		return fault.Inputf(`EmbedsIDs needs the input "table", or any`)
	case a.Retrieves && (!a.EmbedsIDs || a.Input != "table"):
		return fault.Inputf(`Retrieves needs EmbedsIDs and the input "table"`)
	case a.Published == nil:
	case a.Published.ModelType == "" || a.Published.ParseConfig == nil:
		return fault.Inputf("Published needs a ModelType and ParseConfig")
	default:
		for _, other := range others {
			if other.Published != nil && other.Published.ModelType == a.Published.ModelType {
				return fault.Inputf("the model type %q already belongs to %q", a.Published.ModelType, other.Name)
			}
		}
	}
	return checkActivation(a.Activation)
}

// Architectures returns all that are registered, in the order of their names.
func Architectures() []Architecture {
	registry.RLock()
	defer registry.RUnlock()
	return slices.SortedFunc(maps.Values(registry.byName), func(a, b Architecture) int {
		return cmp.Compare(a.Name, b.Name)
	})
}

// Examples returns the Example of each of [Architectures].
func Examples() []string {
	var examples []string
	for _, a := range Architectures() {
		examples = append(examples, a.Example)
	}
	return examples
}

// ForModelType returns the architecture whose published models have this model_type in their config.json.
func ForModelType(modelType string) (Architecture, bool) {
	for _, a := range Architectures() {
		if a.Published != nil && a.Published.ModelType == modelType {
			return a, true
		}
	}
	return Architecture{}, false
}

// Architecture returns the one that Arch names. There is none for a list of layers or an unknown name.
func (s Spec) Architecture() (Architecture, bool) {
	name, _, _ := strings.Cut(s.Arch, ":")
	registry.RLock()
	defer registry.RUnlock()
	a, ok := registry.byName[name]
	return a, ok
}

// Options are what a [Spec] asks of its [Architecture].
type Options struct {
	// Arch is the whole text, for error messages, and Args has what follows its colon, split at commas.
	Arch string
	Args []string
	// Activation is the Spec's, or else the Architecture's. It is nil if neither names one.
	Activation Layer
	// Dropout is a probability from 0 to less than 1.
	Dropout float64
	// Embeddings and Lengths are the Spec's, if the Architecture has EmbedsIDs.
	Embeddings, Lengths []int
	// Columns are a table's. They are known only once the data has been read, so use them in Build's layers.
	Columns []Column
}

// Widths reads every argument as a layer's width. With no arguments it returns the defaults.
func (o Options) Widths(defaults ...int) ([]int, error) {
	if len(o.Args) == 0 {
		return defaults, nil
	}
	widths := make([]int, len(o.Args))
	for i, text := range o.Args {
		var err error
		if widths[i], err = o.number("width", text, maxWidth); err != nil {
			return nil, err
		}
	}
	return widths, nil
}

// An Arg is a whole number that an architecture takes, from 1 to Max.
type Arg struct {
	Name string
	Max  int
	// Value receives the number. It keeps its value if the argument is left out.
	Value *int
}

// Scan reads arguments that have names, as in "layers=4,width=256", or that come in the order of args.
func (o Options) Scan(args ...Arg) error {
	settings := make([]setting, len(args))
	for i, arg := range args {
		settings[i] = setting{name: arg.Name, value: arg.Value, most: arg.Max}
	}
	return o.scan(settings)
}

func (o Options) number(what, text string, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 1 || n > most {
		return 0, fault.Inputf("model %q: %s %q is not a whole number from 1 to %d", o.Arch, what, text, most)
	}
	return n, nil
}

// afterHidden returns what follows a hidden layer. Dropout takes a position, and so a name, only if it is used.
func (o Options) afterHidden() []Layer {
	if o.Dropout > 0 {
		return []Layer{o.Activation, Dropout(o.Dropout)}
	}
	return []Layer{o.Activation}
}

// malformed is the error for an Arch that has the wrong form.
func malformed(arch string) error {
	return fault.Inputf("model %q: write one like %s", arch, quotedExamples())
}

func quotedExamples() string {
	examples := Examples()
	for i, example := range examples {
		examples[i] = strconv.Quote(example)
	}
	last := len(examples) - 1
	return strings.Join(examples[:last], ", ") + " or " + examples[last]
}
