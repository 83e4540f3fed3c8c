package export

import "testing"

// LimitONNX lowers the size of the largest file until the test ends.
func LimitONNX(t *testing.T, bytes int) {
	was := onnxLimit
	onnxLimit = bytes
	t.Cleanup(func() { onnxLimit = was })
}

// LimitShards lowers the size of a model's largest file of weights until the test ends.
func LimitShards(t *testing.T, bytes int) {
	was := shardBytes
	shardBytes = bytes
	t.Cleanup(func() { shardBytes = was })
}
