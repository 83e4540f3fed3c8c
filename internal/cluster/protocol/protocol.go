// Package protocol has the gRPC connections, streams and constants that a coordinator shares with its nodes, workers
// and clients. What the coordinator's core needs too is in package rules.
package protocol

import (
	"runtime"
	"time"
)

const (
	// Version changes whenever an older node, worker or client would misunderstand a newer head.
	Version = "5"
	// Platform is what a program needs of a node.
	Platform = runtime.GOOS + "/" + runtime.GOARCH
	// DefaultPort is the one port of a persistent head.
	DefaultPort = 8265

	// HealthPath answers "success" to anyone.
	HealthPath = "/api/gcs_healthz"
	// ServerName is in the Server header of a head's replies.
	ServerName = "gyre"
	// MaxPackageBytes bounds an uploaded zip, as Ray does.
	MaxPackageBytes = 100 << 20

	// MaxTextBytes is a little less than Linux allows of one argument or variable.
	MaxTextBytes = 127 << 10

	// HeadLimit is how long nodes, their workers and clients wait for a lost head.
	HeadLimit = 10 * time.Minute

	// ConflictsFolder and a number name the folder for a job's files that differ from another rank's of the same name.
	ConflictsFolder = "gyre-conflicts-"

	// FilesVar names, in a worker's environment, the folder that has its job's files.
	FilesVar = "GYRE_FILES"
	// AddressVar holds the address of the head to use when none is given.
	AddressVar = "GYRE_ADDRESS"
	// JobVar holds, in a command's environment, its job's id.
	JobVar = "GYRE_JOB_ID"
	// WorkingDirVar holds, in a command's environment, the path of its uploaded folder.
	WorkingDirVar = "GYRE_WORKING_DIR"
)

// URL returns the base URL of the HTTP routes of the head at a host and port.
func URL(address string, https bool) string {
	if https {
		return "https://" + address
	}
	return "http://" + address
}
