//go:build !linux

package coordinator

import "os"

// namelessFile returns a file that leaves nothing behind.
func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "gyre-state")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
