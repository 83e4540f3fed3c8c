// Package pace holds the one interval that the coordinator and its workers must agree on.
package pace

import "time"

// Beat is the time between a worker's heartbeats, and between the ticks of the coordinator's clock.
const Beat = 200 * time.Millisecond
