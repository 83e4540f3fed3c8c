// Package data turns CSV and Parquet files into batches of float32 rows.
//
// [Fit] reads training files and learns a [Schema]: the task, the classes and each column's scaling.
// [Load] and [Scan] read further files under that schema. A [Shard] gives one rank its slice of each
// global batch.
//
// The same rows, [Spec] and [Order] give the same bits, whatever the file format, the number of
// files, threads or workers, or the processor.
package data
