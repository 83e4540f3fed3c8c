// Package protocol holds the numbers that a coordinator, its workers and its clients must agree on.
package protocol

import "time"

const (
	// Beat is the time between a worker's heartbeats, and between the ticks of the coordinator's clock.
	Beat = 200 * time.Millisecond
	// MaxWorkers bounds the size of one job.
	MaxWorkers = 1024
)
