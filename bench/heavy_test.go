//go:build heavy

package bench

import "testing"

func TestSlowParts(t *testing.T) { try(t, slow...) }
