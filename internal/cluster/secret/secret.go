// Package secret has a head's named secrets: their limits, their encrypted store, and the masking of their values in a
// job's output.
package secret

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/gyre/gyre/internal/base/fault"
)

const (
	// MaxBytes bounds a value.
	MaxBytes = 16 << 10
	// MaxPerTenant bounds the secrets that one tenant stores.
	MaxPerTenant = 100
	// MaxPerJob bounds the secrets that one job names, so that they fit in a process's environment.
	MaxPerJob = 32

	// A shorter value would be masked all over a log, and could be read from the gaps.
	minBytes = 4
)

var validName = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)

// CheckName rejects a name that no secret may have. The error does not repeat it, since it may be a misplaced value.
func CheckName(name string) error {
	if !validName.MatchString(name) || strings.HasPrefix(name, "GYRE_") {
		return fault.Inputf("a secret's name has up to 128 of the letters A to Z, digits and _, " +
			"and begins with neither a digit nor GYRE_")
	}
	return nil
}

// CheckValue rejects a value that no secret may have.
func CheckValue(value string) error {
	switch {
	case len(value) > MaxBytes:
		return fault.Inputf("a secret's value may have at most %d bytes", MaxBytes)
	case len(strings.TrimSpace(value)) < minBytes:
		return fault.Inputf("a secret's value must have at least %d bytes besides the space around it", minBytes)
	case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
		return fault.Inputf("a secret's value must be UTF-8 text with no zero byte; encode other data with base64")
	}
	return nil
}
