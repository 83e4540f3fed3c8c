package parquetfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// kind is what a column's values mean.
type kind uint8

const (
	kindUnfit kind = iota
	kindBoolean
	kindSigned
	kindUnsigned
	kindFloat
	kindDecimal
	kindText
)

// column is one top-level field of a file.
type column struct {
	kind  kind
	unfit string // what a column of kindUnfit holds
	// leaf is the column's place among each row group's chunks.
	leaf     int
	physical format.Type
	// width is the size of a decoded value, or 0 for a byte array. A boolean takes one byte.
	width    int
	optional bool
	scale    int
}

// maxDecimalBytes fits 76 digits, the most that any writer allows.
const maxDecimalBytes = 32

// readSchema returns the top-level fields, their names, and the number of leaves under them.
func readSchema(schema []format.SchemaElement) (columns []column, names []string, leaves int, err error) {
	errTree := errors.New("its schema is not a tree")
	if len(schema) == 0 {
		return nil, nil, 0, errTree
	}
	for rest := schema[1:]; len(rest) > 0; {
		c := describe(&rest[0])
		c.leaf = leaves
		columns, names = append(columns, c), append(names, rest[0].Name)
		for open := 1; open > 0; open, rest = open-1, rest[1:] {
			if len(rest) == 0 || rest[0].NumChildren.V < 0 {
				return nil, nil, 0, errTree
			}
			if isLeaf(&rest[0]) {
				leaves++
			}
			open += int(rest[0].NumChildren.V)
		}
	}
	if len(columns) != int(schema[0].NumChildren.V) {
		return nil, nil, 0, errTree
	}
	return columns, names, leaves, nil
}

func isLeaf(e *format.SchemaElement) bool { return e.Type.Valid && e.NumChildren.V == 0 }

func describe(e *format.SchemaElement) column {
	if !isLeaf(e) || e.RepetitionType.V == format.Repeated {
		return column{unfit: "lists or nested values"}
	}
	c := column{physical: e.Type.V, optional: e.RepetitionType.V == format.Optional}
	switch c.physical {
	case format.Boolean:
		c.kind, c.width = kindBoolean, 1
	case format.Int32:
		c.kind, c.width = kindSigned, 4
	case format.Int64:
		c.kind, c.width = kindSigned, 8
	case format.Float:
		c.kind, c.width = kindFloat, 4
	case format.Double:
		c.kind, c.width = kindFloat, 8
	case format.ByteArray:
		c.kind = kindText
	case format.Int96:
		return column{unfit: "dates or times"}
	case format.FixedLenByteArray:
		c.width = int(e.TypeLength.V)
	}
	if c.annotate(e); c.kind == kindUnfit && c.unfit == "" {
		c.unfit = "binary values"
	}
	return c
}

// annotate applies the logical type, or the older converted type in its absence.
func (c *column) annotate(e *format.SchemaElement) {
	logical := e.LogicalType.Value
	if logical == nil && e.ConvertedType.Valid {
		switch e.ConvertedType.V {
		case deprecated.Decimal:
			logical = &format.DecimalType{Scale: e.Scale.V}
		case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
			logical = &format.IntType{}
		case deprecated.Date, deprecated.TimeMillis, deprecated.TimeMicros, deprecated.TimestampMillis, deprecated.TimestampMicros:
			logical = &format.DateType{}
		}
	}
	fixed := c.physical == format.FixedLenByteArray
	switch t := logical.(type) {
	case *format.DecimalType:
		if c.kind == kindSigned || c.kind == kindText || fixed && c.width > 0 && c.width <= maxDecimalBytes {
			c.kind, c.scale = kindDecimal, int(t.Scale)
		}
	case *format.IntType:
		if c.kind == kindSigned && !t.IsSigned {
			c.kind = kindUnsigned
		}
	case *format.Float16Type:
		if fixed && c.width == 2 {
			c.kind = kindFloat
		}
	case *format.DateType, *format.TimeType, *format.TimestampType:
		c.kind, c.unfit = kindUnfit, "dates or times"
	case *format.BsonType, *format.GeometryType, *format.GeographyType:
		c.kind = kindUnfit
	}
}

// convert fills dst from values of the column's width, in the plain encoding.
func (c *column) convert(dst []float64, raw []byte) {
	le := binary.LittleEndian
	raw = raw[:len(dst)*c.width]
	switch {
	case c.kind == kindFloat && c.width == 4:
		for i := range dst {
			dst[i] = float64(math.Float32frombits(le.Uint32(raw[4*i : 4*i+4])))
		}
	case c.kind == kindFloat && c.width == 8:
		for i := range dst {
			dst[i] = math.Float64frombits(le.Uint64(raw[8*i : 8*i+8]))
		}
	case c.kind == kindSigned && c.width == 4:
		for i := range dst {
			dst[i] = float64(int32(le.Uint32(raw[4*i : 4*i+4])))
		}
	case c.kind == kindSigned:
		for i := range dst {
			dst[i] = float64(int64(le.Uint64(raw[8*i : 8*i+8])))
		}
	default:
		for i := range dst {
			dst[i] = c.convertOne(raw[i*c.width:][:c.width])
		}
	}
}

// convertOne converts a value of one of the rarer types.
func (c *column) convertOne(b []byte) float64 {
	le := binary.LittleEndian
	switch {
	case c.kind == kindBoolean:
		return float64(b[0])
	case c.kind == kindFloat:
		return float16(le.Uint16(b))
	case c.kind == kindUnsigned && c.width == 4:
		return float64(le.Uint32(b))
	case c.kind == kindUnsigned:
		return float64(le.Uint64(b))
	case c.physical == format.Int32:
		return decimal(int64(int32(le.Uint32(b))), c.scale)
	case c.physical == format.Int64:
		return decimal(int64(le.Uint64(b)), c.scale)
	}
	return bigDecimal(b, c.scale)
}

func float16(bits uint16) float64 {
	exponent, fraction := int(bits>>10&31), float64(bits&1023)
	v := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		v = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		v = math.Inf(1)
	case exponent == 31:
		return math.NaN()
	}
	if bits>>15 == 1 {
		return -v
	}
	return v
}

// decimal returns unscaled / 10^scale, correctly rounded, as its digits in a text file would be.
func decimal(unscaled int64, scale int) float64 {
	if -1<<53 < unscaled && unscaled < 1<<53 && scale >= 0 && scale <= 22 {
		return float64(unscaled) / math.Pow10(scale)
	}
	return parseDecimal(strconv.FormatInt(unscaled, 10), scale)
}

// bigDecimal is decimal for a big-endian two's complement number.
func bigDecimal(b []byte, scale int) float64 {
	var unscaled int64
	for i, digit := range b {
		if i == 0 {
			unscaled = int64(int8(digit))
			continue
		}
		if unscaled<<8>>8 != unscaled {
			v := new(big.Int).SetBytes(b)
			if int8(b[0]) < 0 {
				v.Sub(v, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
			}
			return parseDecimal(v.String(), scale)
		}
		unscaled = unscaled<<8 | int64(digit)
	}
	return decimal(unscaled, scale)
}

func parseDecimal(digits string, scale int) float64 {
	// The syntax is right, and a number out of range comes back as an infinity.
	v, _ := strconv.ParseFloat(fmt.Sprintf("%se%d", digits, -scale), 64)
	return v
}
