// Package proto has the messages between clients, the coordinator, nodes and workers, and those that the coordinator
// stores. All else in it is generated from the .proto files, by `buf generate`.
package proto
