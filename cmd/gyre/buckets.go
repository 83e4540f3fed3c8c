//go:build !nocloud

package main

// The tag nocloud leaves these out, for a smaller binary and a quicker build.
import (
	_ "github.com/gyre/gyre/bucket/azblob" // azblob://
	_ "github.com/gyre/gyre/bucket/gs"     // gs://
	_ "github.com/gyre/gyre/bucket/s3"     // s3://
)
