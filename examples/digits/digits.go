// Package digits holds the handwritten digits, for programs that cannot count on a clone.
package digits

import "embed"

// Files has train.csv and test.csv.
//
//go:embed train.csv test.csv
var Files embed.FS
