//go:build !amd64

package bench

func multiplyAndAdd(int) float64 { return 0 }
