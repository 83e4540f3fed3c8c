package model

func init() {
	registerDecoder(decoderFamily{name: "qwen2", qkvBias: true, defaults: decoderConfig{KeyHeads: 32, Context: 32768}})
	registerDecoder(decoderFamily{
		name: "qwen3", qkNorm: true, defaults: decoderConfig{KeyHeads: 32, HeadSize: 128, Context: 32768},
	})
}
