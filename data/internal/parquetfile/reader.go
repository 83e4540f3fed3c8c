// Package parquetfile reads the flat columns of a Parquet file.
package parquetfile

import (
	"errors"
	"io"

	"github.com/gyre/gyre/data/internal/table"
)

// Open reads a file's footer.
func Open(io.ReaderAt, int64) (table.Reader, error) {
	return nil, errors.New("this build does not read Parquet")
}
