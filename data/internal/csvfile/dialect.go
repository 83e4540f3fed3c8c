package csvfile

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/gyre/gyre/data/internal/table"
)

const (
	delimiters = ",;\t|"
	// headerRows is how many rows that are not blank are searched for the header.
	headerRows = 32
	// sampleRows is how many rows decide what a column holds.
	sampleRows = 128
)

// findHeader picks the delimiter and the header row, and returns false if there is no row at all.
// It prefers a row that has the known name, then one that the following rows agree with, then a
// wide one.
func findHeader(text []byte, known string) (header record, ok bool) {
	candidates, start := delimiters, scanner{text: text, line: 1}
	// Excel's way to declare the delimiter.
	if len(text) > 5 && bytes.EqualFold(text[:4], []byte("sep=")) && isBreak(text[5]) && bytes.ContainsAny(text[4:5], delimiters) {
		candidates, start.at = string(text[4:5]), 5
	}
	known = table.Fold(table.Name([]byte(known)))
	var best []int
	for _, delimiter := range []byte(candidates) {
		start.delimiter = delimiter
		records := start.records(headerRows)
		if len(records) == 0 {
			continue
		}
		at, named := headerAmong(records, known)
		score := []int{number(named), number(agrees(records[at], records[at+1:])), len(records[at].cells)}
		if !named {
			// Under a wrong delimiter every row has one field, and so they all agree.
			score[1] *= number(score[2] > 1)
		}
		if slices.Compare(score, best) > 0 {
			header, best = records[at], score
		}
	}
	return header, best != nil
}

// headerAmong returns the first row with the known name that the following rows agree with, or else
// the first with that name, or else the first that is too full to be a title.
func headerAmong(records []record, known string) (at int, named bool) {
	first, widest := -1, 0
	for i, r := range records {
		// Under a row as wide as itself, a row with numbers is data, whatever else it holds.
		if len(r.cells) <= widest && slices.ContainsFunc(r.cells, isNumber) {
			continue
		}
		widest = max(widest, len(r.cells))
		if slices.ContainsFunc(r.cells, func(cell []byte) bool { return table.Fold(table.Name(cell)) == known }) {
			if i < len(records)-1 && agrees(r, records[i+1:]) {
				return i, true
			}
			if first < 0 {
				first = i
			}
		}
	}
	if first >= 0 {
		return first, true
	}
	width := len(records[len(records)/2].cells)
	return slices.IndexFunc(records, func(r record) bool { return 2*len(r.cells) > width }), false
}

func isNumber(cell []byte) bool { return !math.IsNaN(table.Number(cell, table.Point)) }

// agrees reports whether at least half of rows have the header's width.
func agrees(header record, rows []record) bool {
	fitting := 0
	for _, r := range rows {
		fitting += number(len(r.cells) <= len(header.cells) && r.fields >= len(header.cells))
	}
	return 2*fitting >= len(rows)
}

func number(b bool) int {
	if b {
		return 1
	}
	return 0
}

// survey is what the sample shows of one column.
type survey struct {
	// points and commas count the numbers that can be read only with that decimal mark.
	points, commas int
	// plain counts numbers with neither. Those like 1,234 and 1.234 have two readings: twofold
	// counts them, and dotted is a row with one of the second form.
	plain, twofold int
	dotted         *record
	// values counts numbers and booleans, and texts the other cells that are not missing.
	values, texts int
	firstText     *record
}

func surveyColumn(sample []record, column int) (s survey) {
	for i := range sample {
		r := &sample[i]
		if column >= len(r.cells) {
			continue
		}
		cell := r.cells[column]
		point := table.Number(cell, table.Point)
		comma := point
		if bytes.ContainsAny(cell, ".,") {
			comma = table.Number(cell, table.Comma)
		}
		switch {
		case math.IsNaN(point) && math.IsNaN(comma):
			word := table.Meaning(cell)
			if word == table.Other && s.firstText == nil {
				s.firstText = r
			}
			s.texts += number(word == table.Other)
			s.values += number(word == table.True || word == table.False)
			continue
		case math.IsNaN(comma):
			s.points++
		case math.IsNaN(point):
			s.commas++
		case point == comma:
			s.plain++
		default:
			if s.twofold++; s.dotted == nil && bytes.IndexByte(cell, '.') >= 0 {
				s.dotted = r
			}
		}
		s.values++
	}
	return s
}

// marks returns the decimal mark of each given column: the one that its own numbers show, or else
// the one that the other columns agree on.
func (r *Reader) marks(columns []int) ([]table.Mark, error) {
	var points, commas int
	for _, column := range columns {
		if s := r.survey(column); s.values > s.texts {
			points, commas = points+s.points, commas+s.commas
		}
	}
	marks := make([]table.Mark, len(r.names))
	for _, column := range columns {
		switch s := r.survey(column); {
		case s.commas > s.points, s.points == 0 && points == 0 && commas > 0:
			marks[column] = table.Comma
		case s.points > 0, commas == 0 && points > 0:
			marks[column] = table.Point
		case s.dotted != nil && (commas > 0 || r.delimiter == ';' && s.plain > 0):
			return nil, fmt.Errorf("line %d, column %q: %s %w", s.dotted.line, r.names[column], table.Quote(s.dotted.cells[column]), table.ErrAmbiguous)
		case s.dotted != nil:
			marks[column] = table.Point
		case r.delimiter == ';' && points == 0 && s.twofold > 0 && s.plain == 0:
			// Semicolons are what spreadsheets write where the comma is the decimal mark.
			marks[column] = table.Comma
		}
	}
	return marks, nil
}
