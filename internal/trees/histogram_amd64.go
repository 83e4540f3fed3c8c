package trees

import "github.com/gyre/gyre/internal/kernel"

var hasAVX2 = kernel.Name() != "portable"

// addWords is [addWordsPortably]. It checks no bin against its input's.
func addWords(histogram []cell, starts *[lanes]int, words []uint64, gradients []gradient) {
	if !hasAVX2 || len(words) == 0 {
		addWordsPortably(histogram, starts, words, gradients)
		return
	}
	addWordsAVX2(&histogram[0], starts, &words[0], &gradients[:len(words)][0], len(words))
}

//go:noescape
func addWordsAVX2(histogram *cell, starts *[lanes]int, words *uint64, gradients *gradient, n int)
