//go:build !amd64

package trees

func addWords(histogram []cell, starts *[lanes]int, words []uint64, gradients []gradient) {
	addWordsPortably(histogram, starts, words, gradients)
}
