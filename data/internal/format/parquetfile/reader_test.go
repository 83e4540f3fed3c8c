package parquetfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/internal/testing/testenv"
)

func open(t testing.TB, file []byte) *Reader {
	t.Helper()
	r, err := Open(bytes.NewReader(file), int64(len(file)), Options{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// readColumn spells a column's rows, up to a limit.
func readColumn(t *testing.T, r *Reader, column int) (texts []string, err error) {
	err = r.Read(t.Context(), table.Request{Wants: []table.Want{{Column: column}}, Threads: 1},
		func(c *table.Chunk) error {
			for row := range c.Rows {
				texts = append(texts, string(c.Columns[0].Text(row)))
			}
			if len(texts) > 1<<16 {
				return errors.New("enough")
			}
			return nil
		})
	return texts, err
}

func place(r *Reader, name string) int {
	return slices.IndexFunc(r.Columns(), func(c table.Column) bool { return c.Name == name })
}

// The expected values are what pyarrow reads.
func TestListsAndTimesFromOtherWriters(t *testing.T) {
	for _, c := range [][3]string{
		{"list_columns", "int64_list", "[1 2 3]|[NaN 1]|[4]"},
		{"datapage_v2.snappy", "e", "[1 2 3]|||[1 2 3]|[1 2]"},
		{"repeated_primitive_no_list", "Int32_list", "[0 1 2 3]||[4]|[5 6 7 8]"},
		{"nonnullable.impala", "Int_Array", "[-1]"},
		{"null_list", "emptylist", ""},
		{"alltypes_dictionary", "timestamp_col", "2009-01-01|2009-01-01T00:01:00Z"},
	} {
		file, err := os.ReadFile(filepath.Join(testenv.ParquetCorpus(t), c[0]+".parquet"))
		if err != nil {
			t.Fatal(err)
		}
		r := open(t, file)
		if got, err := readColumn(t, r, place(r, c[1])); err != nil || strings.Join(got, "|") != c[2] {
			t.Errorf("%s, %s: got %q, %v", c[0], c[1], got, err)
		}
	}
}

func TestOldBitPackedLevels(t *testing.T) {
	for width, want := range map[uint][]uint32{1: {1, 0, 0, 1, 1, 1, 0, 0, 0, 1}, 2: {2, 1, 3, 0, 1}} {
		levels, rest, err := cutLevels([]byte{0b10011100, 0b01000000, 7}, format.BitPacked, width, len(want))
		got := make([]uint32, len(want))
		if err := errors.Join(err, levels.read(got)); err != nil || !slices.Equal(got, want) ||
			!bytes.Equal(rest, []byte{7}) {
			t.Errorf("width %d: got %v before %v, %v", width, got, rest, err)
		}
	}
}

func TestPagesPastTheBudgetReadTheSame(t *testing.T) {
	_, file := sampleFile(t, 60_000, parquet.PageBufferSize(200<<10), parquet.Compression(&parquet.Snappy))
	files := 0
	newFile := func() (*os.File, error) {
		files++
		return os.CreateTemp(t.TempDir(), "")
	}
	for column := range open(t, file).Columns() {
		r := open(t, file)
		r.options = Options{Memory: 1, NewFile: newFile}
		got, err := readColumn(t, r, column)
		if want, _ := readColumn(t, open(t, file), column); err != nil || !slices.Equal(got, want) {
			t.Errorf("column %d differs: %v", column, err)
		}
	}
	if files == 0 {
		t.Error("no page went to a file")
	}
}

type countingFile struct {
	*bytes.Reader
	reads, bytes int
}

func (f *countingFile) ReadAt(b []byte, at int64) (int, error) {
	f.reads, f.bytes = f.reads+1, f.bytes+len(b)
	return f.Reader.ReadAt(b, at)
}

func TestARemoteColumnTakesOneRequest(t *testing.T) {
	_, file := sampleFile(t, 5000, parquet.PageBufferSize(256))
	counted := &countingFile{Reader: bytes.NewReader(file)}
	r, err := Open(counted, int64(len(file)), Options{Remote: true})
	if err != nil {
		t.Fatal(err)
	}
	counted.reads, counted.bytes = 0, 0
	got, err := readColumn(t, r, place(r, "h"))
	want, _ := readColumn(t, open(t, file), place(r, "h"))
	// Looking for the last page's header may go a little past the column's end.
	if err != nil || !slices.Equal(got, want) || counted.reads > 3 || counted.bytes > len(file)/4 {
		t.Errorf("%d requests for %d of %d bytes, %v", counted.reads, counted.bytes, len(file), err)
	}
}

type sampleRow struct {
	A *float32  `parquet:"a,split"`
	B int32     `parquet:"b,delta"`
	C *int64    `parquet:"c,dict"`
	D *bool     `parquet:"d"`
	E [9]byte   `parquet:"e,decimal(2:20)"`
	F *string   `parquet:"f,dict"`
	G string    `parquet:"g,delta"`
	H string    `parquet:"h,plain"`
	I string    `parquet:"i"`
	J []float32 `parquet:"j,list"`
	K int64     `parquet:"k,timestamp(microsecond)"`
}

func sampleFile(t testing.TB, n int, options ...parquet.WriterOption) (rows []sampleRow, file []byte) {
	for i := range n {
		word := string(rune('a'+i%26)) + "x"
		row := sampleRow{
			B: int32(i * i), E: [9]byte{0: byte(-i), 8: 1}, G: word, H: word, I: word, J: make([]float32, i%4),
			K: int64(i) << 40,
		}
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
	rows, file := sampleFile(t, 2000, parquet.PageBufferSize(256), parquet.MaxRowsPerRowGroup(900),
		parquet.Compression(&parquet.Snappy))
	r := open(t, file)
	for _, name := range []string{"f", "g", "h", "i"} {
		got, err := readColumn(t, r, place(r, name))
		if err != nil || !slices.EqualFunc(got, rows, func(text string, row sampleRow) bool {
			return text == row.G || text == "" && name == "f" && row.F == nil
		}) {
			t.Errorf("column %q: got %q, %v", name, got, err)
		}
	}
}

func TestLongDecimals(t *testing.T) {
	for digits, want := range map[string]float64{
		"": 0, "\xff": -0.01, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x9c": -1,
		"\x01\x00\x00\x00\x00\x00\x00\x00\x00": 184467440737095516.16,
		"\xff\x00\x00\x00\x00\x00\x00\x00\x00": -184467440737095516.16,
		"\x00\x80\x00\x00\x00\x00\x00\x00\x00": 92233720368547758.08,
	} {
		if got := bigDecimal([]byte(digits), 2); got != want {
			t.Errorf("%x: got %v, want %v", digits, got, want)
		}
	}
}

func TestDamagedPageIsAnErrorInEveryCodec(t *testing.T) {
	for _, codec := range []compress.Codec{
		&parquet.Snappy, &parquet.Gzip, &parquet.Brotli, &parquet.Zstd, &parquet.Lz4Raw,
	} {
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
	r, err := Open(bytes.NewReader(file), int64(len(file)), Options{Remote: len(file)%2 == 0})
	if err != nil {
		return
	}
	for column, c := range r.Columns() {
		if c.Type != table.TypeUnfit || c.Holds == table.HoldsObjects {
			_, _ = readColumn(t, r, column)
		}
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
	chats, err := os.ReadFile("../../../testdata/chat/chats.parquet")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(chats)
	// These have no checksums, so damage to them reaches the decoders.
	others, _ := filepath.Glob("../../../../../shared/data/parquet/*.parquet")
	for _, path := range others {
		if file, err := os.ReadFile(path); err == nil && len(file) < 4096 {
			f.Add(file)
		}
	}
	f.Fuzz(readAll)
}
