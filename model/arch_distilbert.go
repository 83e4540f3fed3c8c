package model

func init() {
	textFamily{
		name: "distilbert", layers: "transformer.layer",
		qkv:      [3]string{"attention.q_lin", "attention.k_lin", "attention.v_lin"},
		attended: "attention.out_lin", attendedNorm: "sa_layer_norm",
		up: "ffn.lin1", down: "ffn.lin2", downNorm: "output_layer_norm",
		head: func(e *encoder, outputs int) Layer {
			return Sequential(Named("pre_classifier", dense(e.width, true)), ReLU(), Dropout(e.headDropout),
				Named("classifier", classifier(outputs)))
		},
		headLayers: []string{"pre_classifier", "classifier"}, otherHeads: []string{"vocab_*"},
	}.register(parseDistilBERTConfig)
}

func parseDistilBERTConfig(config []byte) (Spec, error) {
	c := struct {
		Layers           int     `json:"n_layers"`
		Width            int     `json:"dim"`
		Heads            int     `json:"n_heads"`
		Hidden           int     `json:"hidden_dim"`
		Activation       string  `json:"activation"`
		Dropout          float64 `json:"dropout"`
		AttentionDropout float64 `json:"attention_dropout"`
		HeadDropout      float64 `json:"seq_classif_dropout"`
		Positions        int     `json:"max_position_embeddings"`
		Vocabulary       int     `json:"vocab_size"`
	}{6, 768, 12, 3072, "gelu", 0.1, 0.1, 0.2, 512, 30522}
	if err := decodeConfig(config, &c, map[string]any{"sinusoidal_pos_embds": false}); err != nil {
		return Spec{}, err
	}
	t := textEncoder{context: c.Positions, vocabulary: c.Vocabulary}
	return encoderConfig{
		Layers: c.Layers, Width: c.Width, Heads: c.Heads, Hidden: c.Hidden, Activation: c.Activation,
		Epsilon: newEncoder().epsilon, Dropout: c.Dropout, AttentionDropout: c.AttentionDropout,
		HeadDropout: &c.HeadDropout,
	}.spec("distilbert", t.ownSettings()...)
}
