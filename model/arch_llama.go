package model

func init() {
	registerDecoder(decoderFamily{name: "llama", defaults: decoderConfig{Context: 2048}})
	registerDecoder(decoderFamily{
		name: "mistral", windows: true, defaults: decoderConfig{KeyHeads: 8, Context: 131072, Window: new(4096)},
	})
}
