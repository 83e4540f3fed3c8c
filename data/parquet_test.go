package data

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

func parquetOf[T any](t *testing.T, rows []T, options ...parquet.WriterOption) string {
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, options...); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestParquetGivesTheBitsOfCSV(t *testing.T) {
	type row struct {
		Single float32  `parquet:"single,split"`
		Double *float64 `parquet:"double"`
		Few    *int32   `parquet:"few,dict"`
		Time   int64    `parquet:"time,delta"`
		Big    uint32   `parquet:"big"`
		Price  int64    `parquet:"price,decimal(2:12)"`
		Flag   bool     `parquet:"flag"`
		Digits string   `parquet:"digits"`
		Tags   []int32  `parquet:"tags,list"`
		Kind   string   `parquet:"kind,dict"`
	}
	random, rows := rand.New(rand.NewPCG(3, 4)), make([]row, 700)
	text := csvOf("single,double,few,time,big,price,flag,digits,tags,kind", len(rows), func(i int) string {
		r := &rows[i]
		*r = row{
			Single: random.Float32(), Time: 1.7e9 + random.Int64N(100), Big: random.Uint32(), Price: random.Int64N(1e6) - 5e5,
			Flag: i%3 == 0, Digits: strconv.Itoa(i % 13), Tags: []int32{1, 2}, Kind: []string{"b", "a", "", "c"}[i%4],
		}
		double, few := "", ""
		if i%5 > 0 {
			r.Double = new(random.NormFloat64())
			double = fmt.Sprint(*r.Double)
		}
		if i > 300 {
			r.Few = new(random.Int32N(9))
			few = fmt.Sprint(*r.Few)
		}
		return fmt.Sprintf("%v,%s,%s,%d,%d,%de-2,%v,%s,x,%s", r.Single, double, few, r.Time, r.Big, r.Price, r.Flag, r.Digits, r.Kind)
	})
	specs := []Spec{{Label: "kind", Exclude: []string{"tags"}, Holdout: 0.1}}
	for _, label := range []string{"flag", "few", "single", "digits"} {
		specs = append(specs, Spec{Label: label, Exclude: []string{"tags", "kind"}})
	}
	for i, codec := range []compress.Codec{&parquet.Uncompressed, &parquet.Snappy, &parquet.Gzip, &parquet.Brotli, &parquet.Zstd, &parquet.Lz4Raw} {
		for version := 1; version <= 2; version++ {
			file := parquetOf(t, rows, parquet.Compression(codec), parquet.DataPageVersion(version), parquet.PageBufferSize(512), parquet.MaxRowsPerRowGroup(400))
			spec := specs[(2*i+version)%len(specs)]
			got, want := fit(t, write(t, "rows", file), spec), fitText(t, text, spec)
			if got.Fingerprint() != want.Fingerprint() || !reflect.DeepEqual(got.Schema(), want.Schema()) {
				t.Errorf("%v, pages of version %d, %+v:\n got %v\nwant %v", codec, version, spec, got.Schema(), want.Schema())
			}
		}
	}
}

func TestBadParquet(t *testing.T) {
	type row struct {
		X    float64   `parquet:"x"`
		City string    `parquet:"city"`
		When time.Time `parquet:"when"`
		Tags []int32   `parquet:"tags,list"`
		Y    int32     `parquet:"y"`
	}
	file := parquetOf(t, []row{{X: 1, City: "Rome"}, {X: 1e300, City: "Oslo", Y: 1}})
	others := []string{"city", "when", "tags"}
	damaged := []byte(file)
	damaged[bytes.Index(damaged, []byte("\xf0\x3f\x9c\x75"))]++
	for _, c := range []struct {
		file string
		spec Spec
		want string
	}{
		{file, Spec{Label: "y"}, `"city" holds text ("Rome" in row 1), column "when" holds dates or times, column "tags" holds lists`},
		{file, Spec{Label: "when", Exclude: []string{"city", "tags"}}, "neither a feature nor a label"},
		{file, Spec{Label: "y", Exclude: others}, `row 2, column "x": 1e+300 is too large`},
		{file[:len(file)-9], Spec{Label: "y"}, "cut short"},
		{"", Spec{Label: "y"}, "cut short"},
		{string(damaged), Spec{Label: "y", Exclude: others}, `column "x", rows 1 to 2: the file is damaged: a page does not match its checksum`},
		{parquetOf(t, []row{}), Spec{Label: "y", Exclude: others}, "the data set is empty"},
	} {
		_, _, err := Fit(t.Context(), Source{Path: write(t, "rows.parquet", c.file)}, c.spec)
		wantBadInput(t, err, "rows.parquet: ", c.want)
	}
}
