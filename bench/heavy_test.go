//go:build heavy

package bench

import "testing"

// Ray Train takes most of a minute to start.
func TestRayTrain(t *testing.T) { try(t, "ray") }
