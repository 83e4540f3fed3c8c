package parquetfile

import (
	"errors"
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/gyre/gyre/data/internal/format/table"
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
	kindDate
	kindClock // a time of day
	kindDuration
)

const day = 24 * time.Hour

// column is one top-level field of a file.
type column struct {
	kind  kind
	unfit string // what a column of kindUnfit holds
	// leaf is the column's place among each row group's chunks.
	leaf     int
	physical format.Type
	// width is the size of a decoded value, or 0 for a byte array. A boolean takes one byte.
	width int
	scale int
	unit  time.Duration
	// full is the definition level of a value that is there. For a list, element is the level of a
	// place in it, and otherwise 0.
	full, element uint32
	// objects is set for a list of structs. In one of its leaves, outerLists counts the lists around the innermost.
	objects    *node
	outerLists uint32
	// binary, unless it is nil, is another way to read the field, in which verbatim is set.
	binary   *column
	verbatim bool
}

func (c *column) public(name string) table.Column {
	t := table.TypeNumber
	switch {
	case c.kind == kindUnfit:
		t = table.TypeUnfit
	case c.element > 0 && c.kind == kindText:
		return table.Column{Name: table.Name([]byte(name)), Lists: true}
	case c.element > 0:
		t = table.TypeVector
	case c.kind == kindText:
		t = table.TypeText
	case c.kind == kindDate:
		t = table.TypeDate
	case c.kind == kindBoolean:
		t = table.TypeBoolean
	}
	return table.Column{Name: table.Name([]byte(name)), Type: t, Holds: c.unfit}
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
		field, leaf := rest, leaves
		for open := 1; open > 0; open, rest = open-1, rest[1:] {
			if len(rest) == 0 || rest[0].NumChildren.V < 0 {
				return nil, nil, 0, errTree
			}
			if isLeaf(&rest[0]) {
				leaves++
			}
			open += int(rest[0].NumChildren.V)
		}
		c := describeField(field[:len(field)-len(rest)])
		c.leaf, c.binary = leaf, describeBinary(field[:len(field)-len(rest)], leaf)
		if c.objects = describeObjects(field[:len(field)-len(rest)], leaf); c.objects != nil {
			c.unfit = table.HoldsObjects
		}
		columns, names = append(columns, c), append(names, field[0].Name)
	}
	if len(columns) != int(schema[0].NumChildren.V) {
		return nil, nil, 0, errTree
	}
	return columns, names, leaves, nil
}

func isLeaf(e *format.SchemaElement) bool { return e.Type.Valid && e.NumChildren.V == 0 }

func isString(e *format.SchemaElement) bool {
	return e.LogicalType.Value != nil || e.ConvertedType.Valid
}

func isList(e *format.SchemaElement) bool {
	_, is := e.LogicalType.Value.(*format.ListType)
	return is || e.ConvertedType.Valid && e.ConvertedType.V == deprecated.List
}

// describeField takes a top-level field and all that is under it. Besides plain values it accepts a
// list of numbers or strings, in the standard three levels or in the two or one of older writers.
func describeField(path []format.SchemaElement) column {
	top, leaf := &path[0], &path[len(path)-1]
	if !isLeaf(leaf) || len(path) > 1 &&
		(!isList(top) || len(path) > 3 || top.NumChildren.V != 1 || path[1].RepetitionType.V != format.Repeated) {
		return column{unfit: "nested values"}
	}
	c := describe(leaf)
	for _, e := range path {
		if e.RepetitionType.V != format.Required {
			c.full++
		}
		if e.RepetitionType.V == format.Repeated {
			if c.element > 0 || c.kind == kindUnfit || c.kind == kindDate ||
				c.width == 0 && (c.kind != kindText || !isString(leaf)) {
				return column{unfit: "lists that are not of numbers or strings"}
			}
			c.element = c.full
		}
	}
	return c
}

func describe(e *format.SchemaElement) column {
	c := column{physical: e.Type.V}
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
		return column{kind: kindDate, physical: c.physical, width: 12}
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
		case deprecated.Date:
			logical = &format.DateType{}
		case deprecated.TimeMillis:
			c.count(kindClock, time.Millisecond)
		case deprecated.TimeMicros:
			c.count(kindClock, time.Microsecond)
		case deprecated.TimestampMillis:
			c.count(kindDate, time.Millisecond)
		case deprecated.TimestampMicros:
			c.count(kindDate, time.Microsecond)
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
	case *format.DateType:
		c.count(kindDate, day)
	case *format.TimeType:
		c.count(kindClock, duration(t.Unit))
	case *format.TimestampType:
		c.count(kindDate, duration(t.Unit))
	case *format.BsonType, *format.GeometryType, *format.GeographyType:
		c.kind = kindUnfit
	}
}

// count makes a column of integers one that counts a unit of time. An unknown unit is 0.
func (c *column) count(k kind, unit time.Duration) {
	if c.kind == kindSigned && unit > 0 {
		c.kind, c.unit = k, unit
	}
}

func duration(unit format.TimeUnit) time.Duration {
	if unit.Value == nil {
		return 0
	}
	return unit.Value.Duration()
}
