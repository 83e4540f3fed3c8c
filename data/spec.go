package data

import (
	"slices"

	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/tabular"
	"github.com/gyre/gyre/internal/base/fault"
)

// Task is what a model learns from the label.
type Task = schema.Task

// The tasks.
const (
	Classify Task = schema.Classify
	Regress  Task = schema.Regress
	// Embed is the task of sentence embeddings, which are learned from pairs of texts: see [TextSpec].
	Embed Task = schema.Embed
)

// Spec says what to learn from a source.
type Spec struct {
	// Label names the column to predict. Every other column of the first file is a feature, unless
	// Exclude names it or it cannot be one.
	Label   string
	Exclude []string
	// MoreLabels names further columns of a table to predict: see [Schema.Heads]. A row that lacks any is left out.
	MoreLabels []string
	// ClassLists takes a label whose values are lists for any number of classes, each with a target of 0 or 1.
	ClassLists bool
	// Loss is "squared_error", "poisson" or "quantile", for the labels that are numbers, or names each one's, as in
	// "visits=poisson,price=quantile". Quantiles are those of the quantile loss, 0.1, 0.5 and 0.9 by default.
	Loss      string
	Quantiles []float64
	// ItemColumns, for the task [Retrieve], names the features that describe the label's item.
	ItemColumns []string
	// Task is inferred from the label if it is empty.
	Task Task
	// Normalize is "standard" or "" to give each number mean 0 and variance 1, "minmax" to bring it between 0 and 1,
	// "robust" to standardize it without its outliers and clip the result softly, or "none". A regression's target is
	// standardized unless it is "none".
	Normalize string
	// Categorical and Numeric name columns that are categories and numbers, whatever they look like.
	Categorical, Numeric []string
	// MaxCategories is the most values of a category that are told apart. 0 means 100 for a one-hot category, and
	// otherwise all.
	MaxCategories int
	// Embed encodes a table for a network with embeddings. A category of many values then gets only an id, and a list of
	// ids or a free text gets several: see [Schema.Embeddings].
	Embed bool
	// MinCount is the fewest training rows that give an id its own embedding. 0 means 3.
	MinCount int
	// EmbeddingMemory is the budget for all embedding tables, in bytes, past which ids are hashed. 0 means 1 GiB.
	// EmbeddingWidth is the number of float32 values in a row of a table. 0 means one for each of the model's outputs.
	EmbeddingMemory int64
	EmbeddingWidth  int
	// Bins also gives each number a piecewise-linear encoding over quantile bins, and a missing indicator.
	Bins bool
	// Base, if it is set, is the schema of a model to fine-tune. Its features and their preprocessing stay, and a
	// category's new values go after its old ones. Its label stays too, unless there are new classes or NewLabel is
	// set.
	Base     *Schema
	NewLabel bool
	// Raw encodes a table for trees, in place of Normalize. Numbers stay as they are, a category is one input with
	// the index of its value, and whatever is missing, rare or unseen is NaN. [Schema.RawInputs] names the inputs.
	Raw bool
	// Weight names a table's column of weights, which is then no feature. Each row of Fit's data sets has one more
	// target, the last, with its weight. The schema knows nothing of it.
	Weight string
	// Transforms names the functions of [Map] and [Filter] that each row goes through first, in order.
	Transforms []string
	// Holdout is the fraction of rows, chosen by Seed, to hold out for validation. They have no part
	// in any statistic of a feature. The task and the classes come from all rows.
	Holdout float64
	Seed    uint64
	// SplitTime names a table's column of dates or numbers, and Holdout then takes the latest rows. SplitBy names a
	// column of groups, and Holdout then takes whole groups. Rows with equal values stay on one side, so the fraction
	// is only approached. The column is also a feature, unless Exclude names it.
	SplitTime, SplitBy string
	// Fold, with one of those and in place of Holdout, is the fold to hold out.
	Fold Fold

	// One of these, if it is set, says that the rows are not a plain table's.
	Images *ImageSpec
	Text   *TextSpec
	Graph  *GraphSpec
}

// ErrOtherColumns is wrapped by the error of a [Fit] whose rows lack a feature of [Spec].Base.
var ErrOtherColumns = tabular.ErrOtherColumns

func (s Spec) internal() kind.Spec {
	shared := kind.Spec{
		MoreLabels: s.MoreLabels, ClassLists: s.ClassLists, Loss: s.Loss, Quantiles: s.Quantiles,
		Label: s.Label, Weight: s.Weight, Exclude: s.Exclude, Categorical: s.Categorical, Numeric: s.Numeric,
		Transforms: s.Transforms, Task: s.Task, Normalize: s.Normalize, MaxCategories: s.MaxCategories,
		Embed: s.Embed, Raw: s.Raw, NewLabel: s.NewLabel, Holdout: s.Holdout, Seed: s.Seed,
		ItemColumns: s.ItemColumns,
		Bins:        s.Bins, MinCount: s.MinCount, EmbeddingMemory: s.EmbeddingMemory, EmbeddingWidth: s.EmbeddingWidth,
	}
	if shared.SplitTime, shared.SplitBy = s.SplitTime, s.SplitBy; s.Fold.Of > 0 {
		shared.Fold, shared.Folds, shared.Seed = s.Fold.Index, s.Fold.Of, s.Fold.Seed
	}
	if s.Base != nil {
		shared.Base = &s.Base.stored
	}
	return shared
}

// Check validates the settings. It allows a missing label.
func (s Spec) Check() error {
	switch {
	case s.Task == Retrieve && (!s.Embed || s.Weight != "" || len(s.MoreLabels) > 0 || s.fitter() != tabular.Fitter{}),
		s.Task != Retrieve && len(s.ItemColumns) > 0:
		return fault.Inputf("ItemColumns need the task %q, which needs a table, Embed, one label and no Weight",
			Retrieve)
	case s.Task == Embed && s.Text == nil:
		return fault.Inputf("the task %q is for pairs of texts, and needs a text encoder", Embed)
	case !slices.Contains([]Task{"", Classify, Regress, Retrieve, Embed}, s.Task):
		return fault.Inputf("the task is %q; it must be %q or %q", s.Task, Classify, Regress)
	case !slices.Contains([]string{"", "standard", "robust", "minmax", "none"}, s.Normalize):
		return fault.Inputf(`normalize is %q; it must be "standard", "robust", "minmax" or "none"`, s.Normalize)
	case s.MaxCategories < 0 || s.MaxCategories > schema.MaxClasses:
		return fault.Inputf("max_categories is %d; it must be from 1 to %d", s.MaxCategories, schema.MaxClasses)
	case s.MinCount < 0 || s.EmbeddingMemory < 0 || s.EmbeddingWidth < 0:
		return fault.Inputf("MinCount, EmbeddingMemory and EmbeddingWidth must not be negative")
	case s.Embed && s.Raw:
		return fault.Inputf("Embed is for a network and Raw for trees, so set only one")
	case !(s.Holdout >= 0 && s.Holdout < 1):
		return fault.Inputf("the fraction to hold out is %v; it must be at least 0 and below 1", s.Holdout)
	}
	if err := s.checkKind(); err != nil {
		return err
	} else if err := s.internal().CheckLabels(); err != nil {
		return fault.Input(err)
	} else if err := s.checkSplit(); err != nil {
		return err
	}
	return s.fitter().Check(s.internal())
}

// GraphSpec says that the rows are a graph's nodes, whose edges are in [Source].Edges. Each node that has a
// label makes a row: its own inputs, and then those of a tree of sampled neighbours, level by level. The
// others are only neighbours.
type GraphSpec struct {
	// ID names the column by which edges name nodes. By default it is "id", "node_id" or "node", and if there
	// is none, nodes are numbered from 0.
	ID string
	// Neighbours is how many are sampled for each node, 10 by default, and Hops how many levels of them.
	Neighbours, Hops int
	// Directed makes an edge's source a neighbour of its target, but not the other way round.
	Directed bool
}
