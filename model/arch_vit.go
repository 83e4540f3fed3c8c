package model

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
)

func init() {
	Register(Architecture{
		Name: "vit", Example: "vit:layers=4,patch=4", Input: "images", Activation: "gelu", Configure: configureViT,
		Published: &Published{
			ModelType: "vit", ParseConfig: parseViTConfig, Agrees: sameHeads, Prefix: "vit.",
			Head: []string{"classifier"}, OtherHeads: []string{"pooler", "vit.pooler"},
		},
	})
}

// A vit has the settings of a Vision Transformer. Its image is the side that its positions were learned for, or 0.
type vit struct {
	encoder
	patch, image int
}

func (v *vit) ownSettings() []setting {
	return []setting{
		{name: "patch", value: &v.patch, most: maxWindow},
		{name: "image", value: &v.image, most: maxWidth},
	}
}

// configureViT gives Transformers' ViTForImageClassification.
func configureViT(o Options) (Network, error) {
	v := &vit{encoder: newEncoder(), patch: 4}
	if err := v.configure(o, v.ownSettings()...); err != nil {
		return Network{}, err
	}
	body := Sequential(
		Named("embeddings", LayerFunc(v.embed)), Named("encoder.layer", v.stack(v.block, true)),
		Named("layernorm", layerNorm(false, v.epsilon)),
	)
	return Network{Needs: Needs{Heads: v.heads}, Build: func(outputs int, _ []int) Layer {
		return Sequential(Named("vit", body), Named("classifier", classifier(outputs)))
	}}, nil
}

// embed turns an image into a sequence: the class token, and then each patch's projection.
func (v *vit) embed(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
	s, p := x.Shape(), v.patch
	if len(s) != imageAxes || min(s[1], s[2]) < p {
		return nil, fmt.Errorf("ViT needs images of at least %d by %[1]d", p)
	} else if v.image > 0 && (s[1] != v.image || s[2] != v.image) {
		return nil, fmt.Errorf("this ViT has positions for images of %d by %[1]d; leave out image_size", v.image)
	}
	height, width, channels := s[1], s[2], s[3]
	patches, size := (height/p)*(width/p), channels*p*p
	inWeightOrder := ops.NewView(0, ops.Axis{N: b.rows, Stride: height * width * channels},
		ops.Axis{N: height / p, Stride: p * width * channels}, ops.Axis{N: width / p, Stride: p * channels},
		ops.Axis{N: channels, Stride: 1}, ops.Axis{N: p, Stride: width * channels}, ops.Axis{N: p, Stride: channels})
	x = ops.Call(ops.MatMul{M: b.rows * patches, N: v.width, K: size, TransB: true, Bias: true},
		ops.Apply(ops.Gather(inWeightOrder), []int{b.rows, patches, size}, x),
		b.param("patch_embeddings.projection.weight", Normal(transformerStd), v.width, channels, p, p),
		b.param("patch_embeddings.projection.bias", nil, v.width))
	repeated := ops.Gather(ops.NewView(0, ops.Axis{N: b.rows}, ops.Axis{N: v.width, Stride: 1}))
	class := ops.Apply(repeated, []int{b.rows, v.width}, b.param("cls_token", Normal(transformerStd), 1, 1, v.width))
	shape := []int{b.rows, 1 + patches, v.width}
	x = ops.Apply(ops.Scatter{ops.Slice(shape, 1, 0, 1, 1), ops.Slice(shape, 1, 1, patches, 1)}, shape, class, x)
	x = ops.Call(ops.AddToRows{}, x, b.param("position_embeddings", Normal(transformerStd), 1, 1+patches, v.width))
	return Dropout(v.dropout).Apply(b, x)
}

func (v *vit) block(firstOnly bool) Layer {
	norm := layerNorm(false, v.epsilon)
	qkv := [3]string{"attention.attention.query", "attention.attention.key", "attention.attention.value"}
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		y := v.attend(b, b.must("layernorm_before", norm, x), qkv)
		if firstOnly {
			x, y = b.pool(x, ops.PoolFirst), b.pool(y, ops.PoolFirst)
		}
		y = b.must("dropout_attention", Dropout(v.dropout), b.must("attention.output.dense", dense(v.width, true), y))
		mlp := v.feedForward("intermediate.dense", "output.dense")
		return preNorm("layernorm_after", norm, "", mlp, v.dropout).Apply(b, ops.Call(ops.Add, y, x))
	})
}

func parseViTConfig(config []byte) (Spec, error) {
	c := struct {
		encoderConfig
		Patch   int  `json:"patch_size"`
		Image   int  `json:"image_size"`
		QKVBias bool `json:"qkv_bias"`
	}{baseEncoderConfig(0), 16, 224, true}
	if err := decodeConfig(config, &c, map[string]any{"num_channels": 3.0}); err != nil {
		return Spec{}, err
	}
	v := vit{patch: c.Patch, image: c.Image}
	return c.spec("vit", append(v.ownSettings(), setting{name: "no_qkv_bias", value: new(!c.QKVBias)})...)
}
