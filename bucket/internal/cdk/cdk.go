// Package cdk makes a bucket of the Go CDK, gocloud.dev/blob, into one of package storage.
package cdk

import (
	"context"
	"io"
	"strings"

	"gocloud.dev/blob"

	"github.com/gyre/gyre/internal/storage"
)

const (
	pageSize = 1000
	// An upload holds a few parts in memory. S3 takes at most maxParts of them.
	partSize    = 8 << 20
	maxParts    = 10_000
	partsAtOnce = 2
)

// A Bucket implements storage.Bucket. Its functions supply what the portable API hides: that gives
// only a time, to the second, to tell one version of an object from the next.
type Bucket struct {
	Blob *blob.Bucket
	// ListedTag and ReadTag return an object's ETag.
	ListedTag func(*blob.ListObject) string
	ReadTag   func(*blob.Reader) string
	// Explain turns the SDK's error, which may be nil, into one that storage.Bucket calls for.
	Explain func(error) error
}

// version evens out an ETag, which some answers quote and others do not.
func version(tag string) string { return strings.Trim(strings.TrimPrefix(tag, "W/"), `"`) }

// List implements storage.Bucket.
func (b Bucket) List(ctx context.Context, prefix string, shallow bool, token string) ([]storage.Item, string, error) {
	options, page := &blob.ListOptions{Prefix: prefix}, blob.FirstPageToken
	if shallow {
		options.Delimiter = "/"
	}
	if token != "" {
		page = []byte(token)
	}
	found, next, err := b.Blob.ListPage(ctx, page, pageSize, options)
	items := make([]storage.Item, len(found))
	for i, o := range found {
		items[i] = storage.Item{Key: o.Key, Size: o.Size, Version: version(b.ListedTag(o))}
	}
	return items, string(next), b.Explain(err)
}

// Stat implements storage.Bucket.
func (b Bucket) Stat(ctx context.Context, key string) (storage.Item, error) {
	a, err := b.Blob.Attributes(ctx, key)
	if err != nil {
		return storage.Item{}, b.Explain(err)
	}
	return storage.Item{Key: key, Size: a.Size, Version: version(a.ETag)}, nil
}

// Get implements storage.Bucket.
func (b Bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, string, error) {
	r, err := b.Blob.NewRangeReader(ctx, key, offset, length, nil)
	if err != nil {
		return nil, "", b.Explain(err)
	}
	return r, version(b.ReadTag(r)), nil
}

// Put implements storage.Bucket.
func (b Bucket) Put(ctx context.Context, key string, content io.Reader, size int64, exclusive bool) error {
	return b.Explain(b.Blob.Upload(ctx, key, content, &blob.WriterOptions{
		ContentType: "application/octet-stream", IfNotExist: exclusive,
		BufferSize: int(max(partSize, size/maxParts+1)), MaxConcurrency: partsAtOnce,
	}))
}

// Delete implements storage.Bucket.
func (b Bucket) Delete(ctx context.Context, key string) error {
	return b.Explain(b.Blob.Delete(ctx, key))
}
