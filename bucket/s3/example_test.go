package s3_test

import (
	"context"
	"fmt"

	_ "github.com/gyre/gyre/bucket/s3"
	"github.com/gyre/gyre/checkpoint"
)

// With the import, any path may be a URL such as s3://bucket/runs/digits. This one is refused before any request.
func Example() {
	_, err := checkpoint.Load(context.Background(), "s3:///runs/digits")
	fmt.Println(err)
	// Output: the URL names no bucket; write it as s3://BUCKET/PATH
}
