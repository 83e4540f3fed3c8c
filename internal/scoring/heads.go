package scoring

import (
	"encoding/json"
	"strconv"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/compute/head"
	"github.com/gyre/gyre/predict"
)

// A column is part of a model's answer. It has either text, or a number of so many bits.
type column struct {
	name   string
	text   func(*predict.Prediction) string
	number func(*predict.Prediction) float64
	bits   int
}

// columnsOf returns those of a model's answers.
func columnsOf(p *predict.Predictor, probabilities bool) (all []column) {
	heads := p.Heads()
	for i := range heads {
		all = append(all, headColumns(heads, i, probabilities)...)
	}
	switch {
	case heads != nil:
	case p.Classes() != nil || p.Generates():
		all = []column{{name: "prediction", text: func(p *predict.Prediction) string { return p.Class }}}
		for i, class := range p.Classes() {
			if number := func(p *predict.Prediction) float64 { return p.Probabilities[i] }; probabilities {
				all = append(all, column{name: "probability_" + class, number: number, bits: 32})
			}
		}
	default:
		all = []column{{name: "prediction", number: func(p *predict.Prediction) float64 { return p.Value }, bits: 64}}
		for i := 1; i < p.Values(); i++ {
			number := func(p *predict.Prediction) float64 { return float64(p.Values[i]) }
			all = append(all, column{name: "prediction_" + strconv.Itoa(i), number: number, bits: 32})
			all[0].name = "prediction_0"
		}
		if p.Embeds() { // a vector's values have one type
			all[0].bits = 32
		}
	}
	return all
}

// headColumns returns those of one head. Their names have its label if there are others.
func headColumns(heads []data.LabelHead, place int, probabilities bool) []column {
	h, label := heads[place], ""
	if len(heads) > 1 {
		label = "_" + h.Label
	}
	first := column{name: "prediction" + label}
	switch h.Loss {
	case head.CrossEntropy:
		first.text = func(p *predict.Prediction) string { return p.Answers[place].Class }
	case head.MultiLabel:
		first.text = func(p *predict.Prediction) string {
			list, _ := json.Marshal(append([]string{}, p.Answers[place].Classes...))
			return string(list)
		}
	default:
		first.number, first.bits = func(p *predict.Prediction) float64 { return p.Answers[place].Value }, 64
	}
	all := []column{first}
	for i, class := range h.Classes {
		if number := func(p *predict.Prediction) float64 { return p.Answers[place].Probabilities[i] }; probabilities {
			all = append(all, column{name: "probability" + label + "_" + class, number: number, bits: 32})
		}
	}
	for i, q := range h.Quantiles {
		all = append(all, column{
			name: "quantile" + label + "_" + strconv.FormatFloat(q, 'f', -1, 64), bits: 64,
			number: func(p *predict.Prediction) float64 { return p.Answers[place].Quantiles[i] },
		})
	}
	return all
}
