//go:build !linux

package data

func adviseHugePages([]float32) {}
