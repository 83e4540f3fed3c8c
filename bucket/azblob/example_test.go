package azblob_test

import (
	"context"
	"fmt"

	_ "github.com/gyre/gyre/bucket/azblob"
	"github.com/gyre/gyre/checkpoint"
)

// With the import, any path may be a URL such as azblob://bucket/runs/digits. This one is refused before any request.
func Example() {
	_, err := checkpoint.Load(context.Background(), "azblob:///runs/digits")
	fmt.Println(err)
	// Output: the URL names no bucket; write it as azblob://BUCKET/PATH
}
