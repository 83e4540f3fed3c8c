package model

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ops"
)

// A textFamily is BERT or one of its relatives: post-norm blocks over learned positions. It has the names that the
// parameters have in Transformers' classes ...ForSequenceClassification.
type textFamily struct {
	name, layers                               string
	qkv                                        [3]string
	attended, attendedNorm, up, down, downNorm string
	// dropsAttended puts dropout after attention's last projection.
	dropsAttended bool
	// skipped is the number of rows that precede the first position's.
	skipped int
	// head predicts a label from the first position. headLayers are those of its layers that have parameters.
	head       func(e *encoder, outputs int) Layer
	headLayers []string
	otherHeads []string
}

// A textEncoder has the settings of one model of a family.
type textEncoder struct {
	encoder
	context, vocabulary, types int
	// embed, if it is set, is how the positions are pooled into a sentence embedding, in place of the head.
	embed     string
	normalize bool
}

func (t *textEncoder) ownSettings() []setting {
	return []setting{
		{name: "context", value: &t.context, most: maxWidth},
		{name: "vocab", value: &t.vocabulary, most: maxTokens / 2},
		{name: "types", value: &t.types, most: maxWidth},
		{name: "embed", value: &t.embed, choices: []string{"mean", "cls"}},
		{name: "normalize", value: &t.normalize},
	}
}

func (f textFamily) register(parse func(config []byte) (Spec, error)) {
	Register(Architecture{
		Name: f.name, Example: f.name + ":layers=4,vocab=30522", Input: "text", Activation: "gelu",
		Configure: f.configure,
		Published: &Published{
			ModelType: f.name, ParseConfig: parse, Agrees: sameHeads, Prefix: f.name + ".",
			Ignored: []string{"embeddings.position_ids", "embeddings.token_type_ids"},
			Head:    f.headLayers, OtherHeads: append(f.otherHeads, "qa_outputs"),
		},
	})
}

func (f textFamily) configure(o Options) (Network, error) {
	t := &textEncoder{encoder: newEncoder(), context: defaultContext, vocabulary: 256}
	if err := t.configure(o, t.ownSettings()...); err != nil {
		return Network{}, err
	} else if t.normalize && t.embed == "" {
		return Network{}, fault.Inputf("model %q: normalize needs embed=mean or embed=cls", o.Arch)
	}
	n := Network{Needs: Needs{
		Context: t.context, Vocabulary: t.vocabulary, Heads: t.heads, Examples: true, Predicts: "label",
		TokenTypes: t.types > 1,
	}}
	if t.embed != "" {
		n.Needs.Predicts = "embedding"
	}
	block := func(firstOnly bool) Layer { return f.block(&t.encoder, firstOnly) }
	body := Named(f.name, Sequential(
		Named("embeddings", f.embeddings(t)), Named(f.layers, t.stack(block, t.embed != "mean")),
	))
	n.Build = func(outputs int, _ []int) Layer {
		if t.embed != "" {
			return Sequential(body, LayerFunc(t.sentences))
		}
		return Sequential(body, Named("", f.head(&t.encoder, outputs)))
	}
	return n, nil
}

// embeddings takes the ids of a pair's second text with the size of the vocabulary added.
func (f textFamily) embeddings(t *textEncoder) Layer {
	table := func(rows int) Layer { return SparseGradients(false, embedding(rows, t.width, transformerStd)) }
	return LayerFunc(func(b *Builder, ids *gorgonia.Node) (*gorgonia.Node, error) {
		var types *gorgonia.Node
		if size := float32(t.vocabulary); t.types > 0 {
			types = ops.Call(ops.Broadcast{Fn: ops.LessEqual, Count: 1, Inner: 1, Swapped: true}, ids,
				gorgonia.NewConstant(size))
			ids = ops.Call(ops.Sub, ids, ops.WithScalar(ops.Mul, types, size))
		}
		x := b.must("word_embeddings", table(t.vocabulary), ids)
		if types != nil {
			x = ops.Call(ops.Add, x, b.must("token_type_embeddings", table(t.types), types))
		}
		return Sequential(
			Named("position_embeddings", positions(t.context, f.skipped, transformerStd)),
			Named("LayerNorm", layerNorm(false, t.epsilon)), Dropout(t.dropout),
		).Apply(b, x)
	})
}

func (f textFamily) block(e *encoder, firstOnly bool) Layer {
	norm := layerNorm(false, e.epsilon)
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		y := e.attend(b, x, f.qkv)
		if firstOnly {
			x, y = b.pool(x, ops.PoolFirst), b.pool(y, ops.PoolFirst)
		}
		if y = b.must(f.attended, dense(e.width, true), y); f.dropsAttended {
			y = b.must("dropout_attention", Dropout(e.dropout), y)
		}
		x = b.must(f.attendedNorm, norm, ops.Call(ops.Add, y, x))
		branch := Sequential(Named("", e.feedForward(f.up, f.down)), Named("dropout", Dropout(e.dropout)))
		return Sequential(Named("", Residual(branch, nil)), Named(f.downNorm, norm)).Apply(b, x)
	})
}

// sentences gives the embeddings of a row's sequences side by side.
func (t *textEncoder) sentences(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
	if t.embed == "mean" {
		x = b.pool(x, ops.PoolMean)
	}
	if t.normalize {
		x = unitLength(b, x)
	}
	return ops.Reshape(x, []int{b.rows, ops.Size(x) / b.rows}), nil
}
