package parquetfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/gyre/gyre/data/internal/table"
)

// corpus holds files from many writers (apache/parquet-testing), and what pyarrow reads in them.
const corpus = "../../../../shared/data/parquet"

type summary struct {
	Missing        int
	Min, Max, Mean float64
}

// readColumn reads a column as a label, which may be text, up to a limit on its rows.
func readColumn(t *testing.T, r *Reader, column int) (values []float64, texts []string, err error) {
	err = r.Read(t.Context(), table.Request{Label: column, Threads: 1}, func(c *table.Chunk) error {
		values = append(values, c.Labels...)
		for _, text := range c.Texts {
			texts = append(texts, string(text))
		}
		if len(values) > 1<<18 {
			return errors.New("enough")
		}
		return nil
	})
	return values, texts, err
}

func summarize(values []float64) summary {
	present := slices.DeleteFunc(slices.Clone(values), math.IsNaN)
	s := summary{Missing: len(values) - len(present)}
	if len(present) > 0 {
		s.Min, s.Max = slices.Min(present), slices.Max(present)
	}
	for _, v := range present {
		s.Mean += v / float64(len(present))
	}
	return s
}

func TestFilesFromManyWriters(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(corpus, "expected.json"))
	if errors.Is(err, os.ErrNotExist) && os.Getenv("CI") != "true" {
		t.Skipf("the Parquet test files are not in %s", corpus)
	}
	var expected map[string]struct {
		Rows    int
		Columns map[string]summary
	}
	if err := errors.Join(err, json.Unmarshal(text, &expected)); err != nil {
		t.Fatal(err)
	}
	for name, want := range expected {
		t.Run(name, func(t *testing.T) {
			file, err := os.ReadFile(filepath.Join(corpus, name))
			if err != nil {
				t.Fatal(err)
			}
			r, err := Open(bytes.NewReader(file), int64(len(file)))
			if err != nil || r.Rows() != int64(want.Rows) {
				t.Fatalf("got %+v and %v, want %d rows", r, err, want.Rows)
			}
			got := map[string]summary{}
			for column, name := range r.Names() {
				if r.columns[column].kind == kindUnfit {
					continue
				}
				values, _, err := readColumn(t, r, column)
				if err != nil || len(values) != want.Rows {
					t.Fatalf("column %q: %d rows, %v", name, len(values), err)
				}
				got[name] = summarize(values)
			}
			for name, w := range want.Columns {
				g, ok := got[table.Name([]byte(name))]
				near := func(a, b float64) bool { return math.Abs(a-b) <= 1e-9*max(-w.Min, w.Max) }
				if !ok || g.Missing != w.Missing || !near(g.Min, w.Min) || !near(g.Max, w.Max) || !near(g.Mean, w.Mean) {
					t.Errorf("column %q: got %+v, want %+v", name, g, w)
				}
			}
		})
	}
}

type sampleRow struct {
	A *float32 `parquet:"a,split"`
	B int32    `parquet:"b,delta"`
	C *int64   `parquet:"c,dict"`
	D *bool    `parquet:"d"`
	E [9]byte  `parquet:"e,decimal(2:20)"`
	F *string  `parquet:"f,dict"`
	G string   `parquet:"g,delta"`
	H string   `parquet:"h,plain"`
	I string   `parquet:"i"`
}

func sampleFile(t testing.TB, n int, options ...parquet.WriterOption) (rows []sampleRow, file []byte) {
	for i := range n {
		word := string(rune('a'+i%26)) + "x"
		row := sampleRow{B: int32(i * i), E: [9]byte{0: byte(-i), 8: 1}, G: word, H: word, I: word}
		if i%3 > 0 {
			row.A, row.C, row.D, row.F = new(float32(i)), new(int64(i%5)), new(i%2 == 0), &word
		}
		rows = append(rows, row)
	}
	var b bytes.Buffer
	if err := parquet.Write(&b, rows, options...); err != nil {
		t.Fatal(err)
	}
	return rows, b.Bytes()
}

func TestTextsOutliveTheirPages(t *testing.T) {
	rows, file := sampleFile(t, 2000, parquet.PageBufferSize(256), parquet.MaxRowsPerRowGroup(900), parquet.Compression(&parquet.Snappy))
	r, err := Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"f", "g", "h", "i"} {
		_, got, err := readColumn(t, r, slices.Index(r.Names(), name))
		if err != nil || !slices.EqualFunc(got, rows, func(text string, row sampleRow) bool {
			return text == row.G || text == "" && name == "f" && row.F == nil
		}) {
			t.Errorf("column %q: got %q, %v", name, got, err)
		}
	}
}

func TestLongDecimals(t *testing.T) {
	for digits, want := range map[string]float64{
		"": 0, "\xff": -0.01, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x9c": -1, "\x01\x00\x00\x00\x00\x00\x00\x00\x00": 184467440737095516.16,
		"\xff\x00\x00\x00\x00\x00\x00\x00\x00": -184467440737095516.16, "\x00\x80\x00\x00\x00\x00\x00\x00\x00": 92233720368547758.08,
	} {
		if got := bigDecimal([]byte(digits), 2); got != want {
			t.Errorf("%x: got %v, want %v", digits, got, want)
		}
	}
}

func TestDamagedPageIsAnErrorInEveryCodec(t *testing.T) {
	for _, codec := range []compress.Codec{&parquet.Snappy, &parquet.Gzip, &parquet.Brotli, &parquet.Zstd, &parquet.Lz4Raw} {
		packed, err := codec.Encode(nil, bytes.Repeat([]byte("gyre "), 100))
		if err != nil {
			t.Fatal(err)
		}
		for size, src := range map[int][]byte{499: packed, 501: packed, 500: packed[:len(packed)/2]} {
			if decompress(codec.CompressionCodec(), make([]byte, size), src) == nil {
				t.Errorf("%v: %d of %d bytes gave %d", codec, len(src), len(packed), size)
			}
		}
	}
}

func readAll(t *testing.T, file []byte) {
	r, err := Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return
	}
	for column := range r.Names() {
		r.Unfit(column)
		_, _, _ = readColumn(t, r, column)
	}
}

func TestAnyDamagedByteIsSurvived(t *testing.T) {
	_, file := sampleFile(t, 5)
	for at := 0; at < len(file); at += 2 {
		damaged := bytes.Clone(file)
		damaged[at] ^= 0xff
		readAll(t, damaged)
	}
}

func FuzzRead(f *testing.F) {
	for version, codec := range []compress.Codec{&parquet.Uncompressed, &parquet.Lz4Raw} {
		_, file := sampleFile(f, 20, parquet.Compression(codec), parquet.DataPageVersion(version+1))
		f.Add(file)
	}
	// These have no checksums, so damage to them reaches the decoders.
	others, _ := filepath.Glob(filepath.Join(corpus, "*.parquet"))
	for _, path := range others {
		if file, err := os.ReadFile(path); err == nil && len(file) < 4096 {
			f.Add(file)
		}
	}
	f.Fuzz(readAll)
}
