//go:build heavy

package net

import (
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

func TestPublishedModelsMatchTransformers(t *testing.T) {
	for _, c := range [][3]string{
		{"smollm-lora", "chat", "HuggingFaceTB/SmolLM2-135M-Instruct"},
		{"gpt2", "chat", "distilbert/distilgpt2"},
		{"bert", "pairs", "google-bert/bert-base-uncased"},
		{"roberta", "classes", "FacebookAI/roberta-base"},
		{"distilbert", "number", "distilbert/distilbert-base-uncased"},
		{"minilm", "embed", "sentence-transformers/all-MiniLM-L6-v2"},
		{"resnet", "images", "microsoft/resnet-50"},
		{"timm", "images", "timm/resnet18.a1_in1k"},
		{"vit", "images", "google/vit-base-patch16-224"},
	} {
		t.Run(c[0], func(t *testing.T) { compareWithTransformers(t, c[0]+"="+c[1]+"="+testenv.Published(t, c[2])) })
	}
}
