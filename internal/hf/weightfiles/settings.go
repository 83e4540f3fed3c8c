package weightfiles

// Settings are the small files that describe a model or an adapter. A download and a copy for another machine take all
// that it has.
var Settings = []string{
	"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
	"added_tokens.json", "chat_template.jinja", "additional_chat_templates/tool_use.jinja", "preprocessor_config.json",
	"modules.json", "sentence_bert_config.json", "config_sentence_transformers.json", "1_Pooling/config.json",
	"adapter_config.json", "labels.json", Index,
}

// Vocabularies are the files that stand in for a tokenizer.json.
var Vocabularies = []string{"vocab.json", "merges.txt", "vocab.txt"}
