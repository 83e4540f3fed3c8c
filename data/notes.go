package data

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/gyre/gyre/data/internal/table"
)

// unlabelled counts the rows that are left out for having no label.
type unlabelled struct {
	rows  int
	first string
}

func (u *unlabelled) add(path string, c *table.Chunk, row int) {
	if u.rows++; u.rows > 1 {
		return
	}
	u.first = fmt.Sprintf("%s of %s", c.Place(row), path)
	if text := labelAt(c, row).text; len(text) > 0 {
		u.first += ", which has " + table.Quote(text)
	}
}

func (u *unlabelled) notes() []string {
	if u.rows == 0 {
		return nil
	}
	return []string{fmt.Sprintf("left out %s with no label, starting at %s", count(u.rows, "row"), u.first)}
}

// errEmpty explains why a source gave no rows.
func (u *unlabelled) errEmpty(path, label string) error {
	if u.rows > 0 {
		return fmt.Errorf("%s: the data set is empty: no row has a value for the label %q", path, label)
	}
	return fmt.Errorf("%s: the data set is empty: it has no rows", path)
}

func missingNotes(columns []column, sums []moments, rows int) (notes []string) {
	var some, all []string
	missing := 0
	for i, m := range sums {
		switch {
		case m.missing == rows:
			all = append(all, columns[i].Name)
		case m.missing > 0:
			some, missing = append(some, columns[i].Name), missing+m.missing
		}
	}
	if len(some) > 0 {
		notes = append(notes, fmt.Sprintf("filled %s with the training mean, in %s", count(missing, "missing value"), list(some)))
	}
	if len(all) > 0 {
		notes = append(notes, "every value is missing in "+list(all))
	}
	return notes
}

var idName = regexp.MustCompile(`^(?i:id|index)$|[ _.](?i:id)$|[a-z]I[dD]$`)

func idNotes(columns []column, shifted *matrix) []string {
	const enough = 20 // rows, for rising values not to be chance
	var ids []string
	for i, c := range columns {
		if idName.MatchString(c.Name) || shifted.rows >= enough && wholeAndRising(shifted, i, c.Offset) {
			ids = append(ids, c.Name)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("used as a feature, but looks like an id: %s; to leave it out, pass --exclude %s",
		list(ids), shellWord(strings.Join(ids[:min(len(ids), 5)], ",")))}
}

func classNotes(names []string, trained []bool, rows int) (notes []string) {
	var untrained, alike []string
	for i, name := range names {
		if !trained[i] {
			untrained = append(untrained, name)
		}
		if i > 0 && alike == nil && strings.EqualFold(name, names[i-1]) {
			alike = names[i-1 : i+1]
		}
	}
	if len(untrained) > 0 {
		notes = append(notes, "no training row is left for a class that is all held out: "+list(untrained))
	}
	if alike != nil {
		notes = append(notes, fmt.Sprintf("%q and %q are separate classes, though they differ only in letter case", alike[0], alike[1]))
	}
	if len(names) > fewValues && 2*len(names) > rows {
		notes = append(notes, fmt.Sprintf("the label has %d classes in only %d rows; is it the right column?", len(names), rows))
	}
	return notes
}
