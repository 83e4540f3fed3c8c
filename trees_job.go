package gyre

import (
	"cmp"
	"reflect"
	"regexp"
	"strings"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/trees"
)

const (
	treesModel = "trees"
	// treesMemory is the default budget for data. Trees read the rows twice and keep only their bins, so
	// holding many would gain nothing.
	treesMemory = 128 << 20
)

var meansTrees = regexp.MustCompile(`(?i)tree|boost|forest|xgb|gb[dm]`)

func (j Job) isTrees() bool { return j.Model == treesModel }

// withTreeDefaults fills in XGBoost's.
func (j Job) withTreeDefaults() Job {
	j.Epochs = cmp.Or(j.Epochs, 100)
	j.LearningRate = cmp.Or(j.LearningRate, 0.3)
	j.MaxDepth = cmp.Or(j.MaxDepth, new(6))
	j.MaxBin = cmp.Or(j.MaxBin, new(trees.MaxBins))
	j.MaxCatToOnehot = cmp.Or(j.MaxCatToOnehot, new(4))
	j.MaxCatThreshold = cmp.Or(j.MaxCatThreshold, new(64))
	j.MaxCategories = cmp.Or(j.MaxCategories, trees.MaxBins-1)
	for _, p := range []**float64{&j.RegAlpha, &j.Gamma} {
		*p = cmp.Or(*p, new(0.0))
	}
	for _, p := range []**float64{&j.RegLambda, &j.MinChildWeight, &j.Subsample, &j.ColsampleByTree, &j.ColsampleByLevel, &j.ColsampleByNode} {
		*p = cmp.Or(*p, new(1.0))
	}
	return j
}

// treeParams is for a job that has its defaults.
func (j Job) treeParams() trees.Params {
	return trees.Params{
		LearningRate: j.LearningRate, Lambda: *j.RegLambda, Alpha: *j.RegAlpha, Gamma: *j.Gamma, MinChildWeight: *j.MinChildWeight,
		Subsample: *j.Subsample, ColsampleByTree: *j.ColsampleByTree, ColsampleByLevel: *j.ColsampleByLevel, ColsampleByNode: *j.ColsampleByNode,
		MaxDepth: *j.MaxDepth, MaxBin: *j.MaxBin, MaxCatToOnehot: *j.MaxCatToOnehot, MaxCatThreshold: *j.MaxCatThreshold, Seed: j.Seed,
	}
}

// checkModel checks the settings of a job's kind of model, and refuses those of the other kind.
func (j Job) checkModel() error {
	if !j.isTrees() && meansTrees.MatchString(j.Model) {
		return fault.Inputf(`unknown model %q; for boosted trees say only "trees", and give their parameters as settings, such as max_depth (--max-depth)`, j.Model)
	}
	for field, value := range reflect.ValueOf(j).Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch only := field.Tag.Get("only"); {
		case value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0:
		case only == "nets" && j.isTrees():
			return fault.Inputf("%s is for networks, and the model is trees; leave it out", key)
		case only == treesModel && !j.isTrees():
			return fault.Inputf("%s is for trees; choose them with model (--model trees), or leave it out", key)
		}
	}
	switch {
	case !j.isTrees():
		return nil
	case j.MaxCategories >= trees.MaxBins:
		return fault.Inputf("max_categories is %d; for trees it must be from 1 to %d", j.MaxCategories, trees.MaxBins-1)
	}
	return j.treeParams().Check()
}
