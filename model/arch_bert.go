package model

func init() {
	bert := textFamily{
		name: "bert", layers: "encoder.layer",
		qkv:      [3]string{"attention.self.query", "attention.self.key", "attention.self.value"},
		attended: "attention.output.dense", attendedNorm: "attention.output.LayerNorm", dropsAttended: true,
		up: "intermediate.dense", down: "output.dense", downNorm: "output.LayerNorm",
		head: func(e *encoder, outputs int) Layer {
			return Sequential(Named("bert.pooler.dense", dense(e.width, true)), Tanh(), Dropout(e.headDropout),
				Named("classifier", classifier(outputs)))
		},
		headLayers: []string{"bert.pooler.dense", "classifier"}, otherHeads: []string{"cls", "pooler"},
	}
	bert.register(bert.parseBERTConfig)

	roberta := bert
	roberta.name, roberta.skipped = "roberta", 2 // its positions count on from the id of its padding, which is 1
	roberta.head = func(e *encoder, outputs int) Layer {
		return Named("classifier", Sequential(Dropout(e.headDropout), Named("dense", dense(e.width, true)), Tanh(),
			Dropout(e.headDropout), Named("out_proj", classifier(outputs))))
	}
	roberta.headLayers = []string{"classifier.dense", "classifier.out_proj"}
	roberta.otherHeads = []string{"lm_head", "pooler", "roberta.pooler", "classifier"}
	roberta.register(roberta.parseBERTConfig)
}

func (f textFamily) parseBERTConfig(config []byte) (Spec, error) {
	c := struct {
		encoderConfig
		Positions  int `json:"max_position_embeddings"`
		Vocabulary int `json:"vocab_size"`
		Types      int `json:"type_vocab_size"`
	}{encoderConfig: baseEncoderConfig(0.1), Positions: 512, Types: 2}
	only := map[string]any{"position_embedding_type": "absolute", "is_decoder": false, "add_cross_attention": false}
	if f.skipped > 0 {
		only["pad_token_id"] = float64(f.skipped - 1)
	}
	if err := decodeConfig(config, &c, only); err != nil {
		return Spec{}, err
	} else if min(c.Positions-f.skipped, c.Vocabulary) < 1 {
		return Spec{}, errNoSizes
	}
	t := textEncoder{context: c.Positions - f.skipped, vocabulary: c.Vocabulary, types: c.Types}
	return c.spec(f.name, t.ownSettings()...)
}
