package parquetfile

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"github.com/gyre/gyre/data/internal/table"
)

const (
	maxPageBytes   = 256 << 20
	maxPageValues  = 1 << 26
	maxHeaderBytes = 16 << 20
)

var errPageLimit = fmt.Errorf("a page is over the limit of %d MiB or %d values", maxPageBytes>>20, maxPageValues)

// pager reads the pages of one column chunk, into a buffer that each page reuses.
type pager struct {
	file    io.ReaderAt
	at, end int64
	codec   format.CompressionCodec

	head, buffer []byte
}

// storedPages holds buffers for pages as the file stores them, which all columns share.
var storedPages = sync.Pool{New: func() any { return new([]byte) }}

// page is a decompressed page.
type page struct {
	dictionary bool
	count      int // with the nulls
	encoding   format.Encoding
	// levels says which rows of an optional column have values.
	levels runs
	values []byte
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
func (p *pager) next(optional bool) (page, error) {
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
		*stored = grow(*stored, int(size))
		if err := readAt(p.file, *stored, p.at); err != nil {
			return page{}, err
		}
		p.at += size
		if h.CRC != 0 && uint32(h.CRC) != crc32.ChecksumIEEE(*stored) {
			return page{}, errors.New("a page does not match its checksum")
		}
		if h.Type == format.IndexPage {
			continue
		}
		pg, err := p.open(&h, *stored, optional)
		if err == nil && (pg.count < 0 || pg.count > maxPageValues) {
			err = errPageLimit
		}
		return pg, err
	}
}

// open decompresses a page into p.buffer.
func (p *pager) open(h *format.PageHeader, stored []byte, optional bool) (pg page, err error) {
	size := int(h.UncompressedPageSize)
	if p.codec == format.Uncompressed {
		size = len(stored)
	}
	p.buffer = grow(p.buffer, size)
	switch {
	case h.Type == format.DictionaryPage && h.DictionaryPageHeader.Valid:
		pg = page{dictionary: true, count: int(h.DictionaryPageHeader.V.NumValues), encoding: format.Plain}
		pg.values, err = p.buffer, decompress(p.codec, p.buffer, stored)
	case h.Type == format.DataPage && h.DataPageHeader.Valid:
		v1 := &h.DataPageHeader.V
		pg = page{count: int(v1.NumValues), encoding: v1.Encoding, levels: runs{width: 1}}
		if pg.values, err = p.buffer, decompress(p.codec, p.buffer, stored); err != nil || !optional {
			break
		}
		if v1.DefinitionLevelEncoding != format.RLE {
			return pg, errEncoding(v1.DefinitionLevelEncoding)
		}
		pg.levels.src, pg.values, err = cutSized(pg.values)
	case h.Type == format.DataPageV2 && h.DataPageHeaderV2.Valid:
		v2 := &h.DataPageHeaderV2.V
		from := int(v2.RepetitionLevelsByteLength)
		to := from + int(v2.DefinitionLevelsByteLength)
		if from < 0 || to < from || to > min(len(stored), size) {
			return pg, errSize
		}
		pg = page{count: int(v2.NumValues), encoding: v2.Encoding, levels: runs{width: 1, src: p.buffer[from:to]}, values: p.buffer[to:]}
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

// grow is table.Resize with room to spare, since a column's pages differ slightly in size.
func grow(b []byte, n int) []byte {
	if cap(b) < n {
		return make([]byte, n, n+n/8)
	}
	return b[:n]
}

// present counts the rows that have a value, without moving levels on.
func (pg *page) present() (int, error) {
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
			n, levels.left = n+size*int(levels.repeated&1), levels.left-size
		} else {
			size = min(size, len(part))
			if err := levels.read(part[:size]); err != nil {
				return 0, err
			}
			for _, level := range part[:size] {
				n += int(level)
			}
		}
		left -= size
	}
	return n, nil
}

func readAt(file io.ReaderAt, b []byte, at int64) error {
	if n, err := file.ReadAt(b, at); n < len(b) {
		return err
	}
	return nil
}
