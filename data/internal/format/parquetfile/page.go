package parquetfile

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"github.com/gyre/gyre/data/internal/format/table"
)

const (
	maxPageBytes   = 256 << 20
	maxPageValues  = 1 << 26
	maxPageCells   = 1 << 23
	maxHeaderBytes = 16 << 20
)

var errPageLimit = fmt.Errorf(
	"a page is over the limit of %d MiB, %d values or %d strings; write the file with smaller pages, or leave the "+
		"column out with --exclude", maxPageBytes>>20, maxPageValues, maxPageCells)

// pager reads the pages of one column chunk, into a buffer that each page reuses.
type pager struct {
	file    io.ReaderAt
	at, end int64
	codec   format.CompressionCodec

	head, buffer []byte
	buffers
}

// storedPages holds buffers for pages as the file stores them, which all columns share.
var storedPages = sync.Pool{New: func() any { return new([]byte) }}

// page is a decompressed page.
type page struct {
	dictionary bool
	count      int // with the nulls
	encoding   format.Encoding
	// levels says which entries have values, and repeats which go on a list and don't start a row.
	levels, repeats runs
	values          []byte
	// lost, if it is set, says why the page has nothing but its count.
	lost error
}

func (p *pager) header() (header format.PageHeader, err error) {
	for size := int64(256); ; size *= 4 {
		p.head = table.Resize(p.head, int(min(size, p.end-p.at)))
		if err := readAt(p.file, p.head, p.at); err != nil {
			return header, err
		}
		n, err := unmarshal(p.head, &header)
		if err == nil {
			p.at += int64(n)
			return header, nil
		}
		if !errors.Is(err, errShort) || size >= min(p.end-p.at, maxHeaderBytes) {
			return header, fmt.Errorf("a page's header cannot be read: %w", err)
		}
	}
}

// next returns the next dictionary or data page.
func (p *pager) next(c *column) (page, error) {
	stored := storedPages.Get().(*[]byte)
	defer storedPages.Put(stored)
	for {
		h, err := p.header()
		size := int64(h.CompressedPageSize)
		switch {
		case err != nil:
			return page{}, err
		case size < 0 || size > p.end-p.at || h.UncompressedPageSize < 0:
			return page{}, errSize
		case size > maxPageBytes || h.UncompressedPageSize > maxPageBytes:
			return page{}, errPageLimit
		}
		*stored = slices.Grow((*stored)[:0], int(size))[:size]
		if err := readAt(p.file, *stored, p.at); err != nil {
			return page{}, err
		}
		p.at += size
		if h.Type == format.IndexPage {
			continue
		}
		pg, err := p.open(&h, *stored, c)
		if h.CRC != 0 && uint32(h.CRC) != crc32.ChecksumIEEE(*stored) {
			err = errors.New("a page does not match its checksum")
		}
		switch {
		case pg.count < 0 || pg.count > maxPageValues:
			return page{}, errPageLimit
		case err != nil && pg.count > 0 && !pg.dictionary && c.element == 0:
			// The header says which rows are gone, so reading can go on after them.
			return page{count: pg.count, lost: err}, nil
		}
		return pg, err
	}
}

// open decompresses a page into p.buffer.
func (p *pager) open(h *format.PageHeader, stored []byte, c *column) (pg page, err error) {
	width, repeatWidth := uint(bits.Len32(c.full)), uint(bits.Len32(c.outerLists+1))
	size := int(h.UncompressedPageSize)
	if p.codec == format.Uncompressed {
		size = len(stored)
	}
	p.buffer = p.grow(p.buffer, size)
	switch {
	case h.Type == format.DictionaryPage && h.DictionaryPageHeader.Valid:
		pg = page{dictionary: true, count: int(h.DictionaryPageHeader.V.NumValues), encoding: format.Plain}
		pg.values, err = p.buffer, decompress(p.codec, p.buffer, stored)
	case h.Type == format.DataPage && h.DataPageHeader.Valid:
		v1 := &h.DataPageHeader.V
		pg = page{count: int(v1.NumValues), encoding: v1.Encoding}
		pg.values, err = p.buffer, decompress(p.codec, p.buffer, stored)
		if err == nil && c.element > 0 {
			pg.repeats, pg.values, err = cutLevels(pg.values, v1.RepetitionLevelEncoding, repeatWidth, pg.count)
		}
		if err == nil && c.full > 0 {
			pg.levels, pg.values, err = cutLevels(pg.values, v1.DefinitionLevelEncoding, width, pg.count)
		}
	case h.Type == format.DataPageV2 && h.DataPageHeaderV2.Valid:
		v2 := &h.DataPageHeaderV2.V
		from := int(v2.RepetitionLevelsByteLength)
		to := from + int(v2.DefinitionLevelsByteLength)
		if from < 0 || to < from || to > min(len(stored), size) {
			return pg, errSize
		}
		pg = page{count: int(v2.NumValues), encoding: v2.Encoding, values: p.buffer[to:]}
		pg.repeats, pg.levels = runs{
			width: repeatWidth,
			src:   p.buffer[:from],
		}, runs{
			width: width,
			src:   p.buffer[from:to],
		}
		codec := p.codec
		if v2.IsCompressed.Valid && !v2.IsCompressed.V {
			codec = format.Uncompressed
		}
		copy(p.buffer, stored[:to])
		err = decompress(codec, pg.values, stored[to:])
	default:
		err = errors.New("a page is of no known type")
	}
	return pg, err
}

// present counts the entries at the full level, without moving levels on.
func (pg *page) present(full uint32) (int, error) {
	levels, n := pg.levels, 0
	var part [256]uint32
	for left := pg.count; left > 0; {
		if levels.left == 0 {
			if err := levels.start(); err != nil {
				return 0, err
			}
		}
		size := min(left, levels.left)
		if levels.packed == nil {
			n, levels.left = n+size*is(levels.repeated == full), levels.left-size
		} else {
			size = min(size, len(part))
			if err := levels.read(part[:size]); err != nil {
				return 0, err
			}
			for _, level := range part[:size] {
				n += is(level == full)
			}
		}
		left -= size
	}
	return n, nil
}

func is(b bool) int {
	if b {
		return 1
	}
	return 0
}

func readAt(file io.ReaderAt, b []byte, at int64) error {
	if n, err := file.ReadAt(b, at); n < len(b) {
		return err
	}
	return nil
}
