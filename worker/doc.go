// Package worker is a node's agent and the worker processes that it starts.
//
// A training function sees its process as a [Worker]. The rest is used through package gyre.
package worker
