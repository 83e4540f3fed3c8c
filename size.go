package gyre

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/fault"
)

const minMemory, maxMemory = 1e6, 1 << 50

var sizePattern = regexp.MustCompile(`^([\d.]+) ?(?:([kmgt])(i|ib|b)?|b)?$`)

// parseMemory reads a size such as "256MiB", or "" for 0. MB is a million bytes, and M, Mi and MiB 2²⁰.
func parseMemory(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	var size float64
	if match := sizePattern.FindStringSubmatch(strings.ToLower(text)); match != nil {
		size, _ = strconv.ParseFloat(match[1], 64)
		unit := 1024.0
		if match[3] == "b" {
			unit = 1000
		}
		for range strings.Index(" kmgt", match[2]) {
			size *= unit
		}
	}
	if size < minMemory || size > maxMemory {
		return 0, fault.Inputf("memory is %q; it must be a size such as 256MiB or 2GB, of at least 1MB", text)
	}
	return int64(size), nil
}
