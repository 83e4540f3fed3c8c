package parquetfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/parquet-go/parquet-go/format"

	"github.com/gyre/gyre/data/internal/format/table"
)

const (
	// maxNodes and maxNesting bound the schema of a list of structs.
	maxNodes, maxNesting = 1024, 64
	// leafValues is what each of its leaves counts for in the size of a chunk.
	leafValues = 64
)

// A node is a field in a list of structs. Such a list is assembled from its leaves' levels, and spelled as JSON.
type node struct {
	key      []byte // its name, in quotes
	repeated bool
	// defined and depth are the definition and the repetition level of its values.
	defined, depth uint32
	children       []node
	// wraps is set for a group that only stands for its one child, as the two outer levels of a list do.
	wraps bool
	// first is the place of its first leaf among the whole list's, and leaves their number.
	first, leaves int
	column        column // of a leaf
	isJSON        bool
}

// describeObjects takes a top-level field whose first leaf is at the given place. It returns nil unless that is a list
// of structs, made of structs, lists, strings, numbers and booleans.
func describeObjects(field []format.SchemaElement, leaf int) *node {
	if len(field) > maxNodes || !isList(&field[0]) {
		return nil
	}
	root := new(node)
	if _, ok := root.describe(field, leaf, false); !ok {
		return nil
	}
	element := root
	for element.wraps {
		element = &element.children[0]
	}
	if len(element.children) == 0 {
		return nil
	}
	return root
}

// describe fills in a node that has its parent's levels and its own first leaf. It returns the elements after it.
func (n *node) describe(path []format.SchemaElement, leaf int, inList bool) (rest []format.SchemaElement, ok bool) {
	e, rest := &path[0], path[1:]
	n.key, _ = json.Marshal(e.Name)
	n.repeated = e.RepetitionType.V == format.Repeated
	n.defined, n.depth = n.defined+uint32(is(e.RepetitionType.V != format.Required)), n.depth+uint32(is(n.repeated))
	if isLeaf(e) {
		c := describe(e)
		c.leaf, c.full, c.element, c.outerLists = leaf+n.first, n.defined, n.defined, n.depth-1
		_, n.isJSON = e.LogicalType.Value.(*format.JsonType)
		n.column, n.leaves = c, 1
		return rest, n.depth > 0 && c.kind != kindUnfit && c.kind <= kindText && (c.width > 0 || c.kind == kindText)
	}
	_, isMap := e.LogicalType.Value.(*format.MapType)
	n.wraps = e.NumChildren.V == 1 && (isList(e) || inList && e.Name != "array")
	ok = !isMap && e.NumChildren.V > 0 && n.defined <= maxNesting
	for i := 0; i < int(e.NumChildren.V) && ok; i++ {
		child := node{defined: n.defined, depth: n.depth, first: n.first + n.leaves}
		rest, ok = child.describe(rest, leaf, isList(e))
		n.children, n.leaves = append(n.children, child), n.leaves+child.leaves
	}
	return rest, ok
}

// tasks appends one for each leaf.
func (n *node) tasks(all []task, memory *budget) []task {
	if len(n.children) == 0 {
		all = append(all, task{cursor: cursor{column: &n.column}})
		all[len(all)-1].cursor.pager.budget = memory
	}
	for i := range n.children {
		all = n.children[i].tasks(all, memory)
	}
	return all
}

func (t *task) closeLeaves() {
	for i := range t.leaves {
		t.leaves[i].cursor.pager.close()
	}
}

// An assembler spells the rows of a list of structs. It leaves out a struct's fields that are null.
type assembler struct {
	leaves []task
	text   bytes.Buffer
	err    error
}

func (t *task) readObjects(rows int) error {
	a, ends := assembler{leaves: t.leaves}, make([]int, rows)
	for row := range rows {
		if a.field(t.cursor.objects); a.err != nil {
			return a.err
		}
		ends[row] = a.text.Len()
	}
	t.values.Cells = table.Resize(t.values.Cells, rows)
	start := 0
	for row, end := range ends {
		t.values.Cells[row], start = a.text.Bytes()[start:end:end], end
	}
	for i := range t.leaves {
		t.leaves[i].cursor.pager.rest()
	}
	return nil
}

// peek returns the levels of a leaf's next entry, if the row group has one.
func (a *assembler) peek(leaf int) (defined, depth uint32, ok bool) {
	t := &a.leaves[leaf]
	if a.err == nil && t.next == len(t.repeats) {
		a.err = t.readEntries()
	}
	if a.err == nil && a.text.Len() > maxChunkText {
		a.err = fmt.Errorf("its lists are over the limit of %d bytes", maxChunkText)
	}
	if a.err != nil || len(t.repeats) == 0 {
		return 0, 0, false
	}
	if defined = t.cursor.full; t.cursor.nulls {
		defined = t.cursor.defined[t.next]
	}
	return defined, t.repeats[t.next], true
}

// take moves a leaf on by one entry.
func (a *assembler) take(leaf int) {
	if _, _, ok := a.peek(leaf); ok {
		a.leaves[leaf].next++
	} else if a.err == nil {
		a.err = errRows
	}
}

// field writes a node's value, or the list of its values. It writes nothing for a null.
func (a *assembler) field(n *node) (written bool) {
	if defined, _, ok := a.peek(n.first); !ok || defined < n.defined {
		for i := range n.leaves {
			a.take(n.first + i)
		}
		if n.repeated {
			a.text.WriteString("[]")
		}
		return n.repeated
	}
	if !n.repeated {
		return a.value(n)
	}
	for mark, more := byte('['), true; more; mark = ',' {
		if a.text.WriteByte(mark); !a.value(n) {
			a.text.WriteString("null")
		}
		_, depth, ok := a.peek(n.first)
		more = ok && depth == n.depth
	}
	a.text.WriteByte(']')
	return true
}

func (a *assembler) value(n *node) (written bool) {
	switch {
	case n.wraps:
		return a.field(&n.children[0])
	case len(n.children) == 0:
		a.leaf(n)
		return true
	}
	a.text.WriteByte('{')
	for i, empty := 0, a.text.Len(); i < len(n.children); i++ {
		before := a.text.Len()
		if before > empty {
			a.text.WriteByte(',')
		}
		a.text.Write(n.children[i].key)
		if a.text.WriteByte(':'); !a.field(&n.children[i]) {
			a.text.Truncate(before)
		}
	}
	a.text.WriteByte('}')
	return true
}

func (a *assembler) leaf(n *node) {
	if a.take(n.first); a.err != nil {
		return
	}
	t := &a.leaves[n.first]
	switch kind := n.column.kind; {
	case kind == kindText && n.isJSON:
		a.text.Write(t.texts[t.next-1])
	case kind == kindText:
		a.err = json.NewEncoder(&a.text).Encode(string(t.texts[t.next-1]))
	case kind == kindBoolean:
		a.text.WriteString(strconv.FormatBool(t.entries[t.next-1] != 0))
	default:
		x := t.entries[t.next-1]
		if a.text.WriteString(table.FormatNumber(x)); kind == kindFloat && x == math.Trunc(x) && math.Abs(x) < 1e21 {
			a.text.WriteString(".0")
		}
	}
}
