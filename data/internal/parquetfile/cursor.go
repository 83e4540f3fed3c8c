package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"github.com/gyre/gyre/data/internal/table"
)

// cursor reads one column's rows in order, holding one page at a time. A column of fixed width is
// read with numbers, and one of byte arrays with cells.
type cursor struct {
	*column
	pager pager

	// left counts the rows that remain in the current page. If it has nulls, levels says where.
	left   int
	nulls  bool
	levels runs
	// The page's remaining values are in indexes if it is indexed, and otherwise in raw or texts.
	indexed bool
	indexes runs
	raw     []byte
	texts   [][]byte

	numberDictionary []float64
	textDictionary   [][]byte

	scratch       []byte
	textScratch   [][]byte
	defined, pick []uint32
}

// seek moves to the start of the column's chunk in a row group.
func (c *cursor) seek(r *Reader, group *format.RowGroup) error {
	chunk := &group.Columns[c.leaf]
	meta := &chunk.MetaData
	start := meta.DataPageOffset
	if at := meta.DictionaryPageOffset; at > 0 && (at < start || start == 0) {
		start = at
	}
	switch {
	case chunk.FilePath != "":
		return errors.New("its values are in another file; read that file, or the folder")
	case chunk.CryptoMetadata.Value != nil:
		return errors.New("it is encrypted, which is not supported")
	case start < 0 || start > r.dataEnd || meta.Type != c.physical || meta.NumValues != group.NumRows || c.left > 0:
		return errors.New("the footer does not agree with the pages")
	}
	// Old writers understate a chunk's size, so the rows are what ends it.
	c.pager.file, c.pager.at, c.pager.end, c.pager.codec = r.file, start, r.dataEnd, meta.Codec
	c.numberDictionary, c.textDictionary = c.numberDictionary[:0], nil
	return nil
}

// nextPage moves to the next data page, through any dictionary.
func (c *cursor) nextPage() error {
	pg, err := c.pager.next(c.optional)
	if err != nil {
		return err
	}
	present := pg.count
	if c.optional && !pg.dictionary {
		if present, err = pg.present(); err != nil {
			return err
		}
	}
	c.left, c.nulls, c.levels = pg.count, present < pg.count, pg.levels
	c.indexed = pg.encoding == format.RLEDictionary || pg.encoding == format.PlainDictionary
	switch {
	case present == 0:
	case c.indexed && (len(pg.values) == 0 || pg.values[0] > 32):
		return errValues
	case c.indexed:
		c.indexes = runs{width: uint(pg.values[0]), src: pg.values[1:]}
	case c.width > 0:
		c.raw, err = c.decodeFixed(pg.encoding, pg.values, present, &c.scratch)
	default:
		// Cells outlive their page, whose buffer is used again.
		c.textScratch, err = decodeCells(pg.encoding, bytes.Clone(pg.values), present, c.textScratch)
		c.texts = c.textScratch
	}
	if err != nil || !pg.dictionary {
		return err
	}
	if c.left = 0; c.width == 0 {
		c.textDictionary, c.textScratch = c.textScratch[:present], nil
		return nil
	}
	c.numberDictionary = table.Resize(c.numberDictionary, present)
	c.convert(c.numberDictionary, c.raw)
	return nil
}

// numbers reads the next rows, with NaN for a null.
func (c *cursor) numbers(dst []float64) error {
	return readRows(c, dst, math.NaN(), &c.numberDictionary, func(dst []float64) {
		c.convert(dst, c.raw)
		c.raw = c.raw[len(dst)*c.width:]
	})
}

// cells reads the next rows, with nil for a null.
func (c *cursor) cells(dst [][]byte) error {
	return readRows(c, dst, nil, &c.textDictionary, func(dst [][]byte) { c.texts = c.texts[copy(dst, c.texts):] })
}

// readRows fills dst from as many pages as it takes. plain takes values from a page with no
// dictionary.
func readRows[T float64 | []byte](c *cursor, dst []T, null T, dictionary *[]T, plain func([]T)) error {
	for len(dst) > 0 {
		if c.left == 0 {
			if err := c.nextPage(); err != nil {
				return err
			}
			continue
		}
		rows := dst[:min(len(dst), c.left)]
		present, err := c.readLevels(len(rows))
		if err != nil {
			return err
		}
		if !c.indexed {
			plain(rows[:present])
		} else if err := lookUp(c, rows[:present], *dictionary); err != nil {
			return err
		}
		// The values move up to their rows from the last, so none is overwritten before it moves.
		for i := len(rows) - 1; i >= present; i-- {
			if c.defined[i]&1 == 0 {
				rows[i] = null
			} else {
				present--
				rows[i] = rows[present]
			}
		}
		dst, c.left = dst[len(rows):], c.left-len(rows)
	}
	return nil
}

// readLevels returns how many of the next n rows have values. If not all do, c.defined says which.
func (c *cursor) readLevels(n int) (present int, err error) {
	if !c.nulls {
		return n, nil
	}
	c.defined = table.Resize(c.defined, n)
	err = c.levels.read(c.defined)
	for _, level := range c.defined {
		present += int(level & 1)
	}
	return present, err
}

func lookUp[T float64 | []byte](c *cursor, dst, dictionary []T) error {
	c.pick = table.Resize(c.pick, len(dst))
	if err := c.indexes.read(c.pick); err != nil {
		return err
	}
	for i, index := range c.pick {
		if int(index) >= len(dictionary) {
			return fmt.Errorf("a page asks for entry %d of a dictionary of %d", index, len(dictionary))
		}
		dst[i] = dictionary[index]
	}
	return nil
}
