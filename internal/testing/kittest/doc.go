// Package kittest packs the GPU kit and runs it against the doubles. It repeats the GPU tests, so it needs the tag kit.
package kittest
