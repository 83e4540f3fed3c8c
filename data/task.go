package data

import (
	"fmt"
	"math"
	"slices"

	"github.com/gyre/gyre/data/internal/table"
)

const (
	// fewValues is the most distinct whole numbers that are taken for classes.
	fewValues = 20
	// Whole numbers are a close call unless they count up to plainClasses, or are over manyValues.
	plainClasses, manyValues = 10, 1000
)

// census learns what a label column holds, over training and held-out rows alike, so that a rare
// class has an index wherever its rows land.
type census struct {
	cache keyCache
	// ids numbers the distinct labels as they appear, up to one more than maxClasses.
	ids   map[classKey]int
	keys  []classKey
	names []string

	rows, numbers, texts int // booleans are neither numbers nor texts
	fractions            bool
	// firstText says where the first label that is not a number is, and what it is.
	firstText string
}

func newCensus() *census { return &census{cache: keyCache{}, ids: map[classKey]int{}} }

// add counts a label that is not missing and returns its id, which means nothing once there are too
// many for classes.
func (c *census) add(l label) int {
	c.rows++
	if !math.IsNaN(l.number) {
		c.numbers++
		c.fractions = c.fractions || l.number != math.Trunc(l.number)
	} else if math.IsNaN(l.value()) {
		c.texts++
	}
	if len(c.keys) > maxClasses {
		return 0
	}
	key := c.cache.key(l)
	id, ok := c.ids[key]
	if !ok {
		id = len(c.keys)
		c.ids[key], c.keys, c.names = id, append(c.keys, key), append(c.names, l.name(key))
	}
	return id
}

// isText reports whether the labels are words rather than numbers or booleans.
func (c *census) isText() bool { return c.texts > 0 && 2*c.numbers <= c.rows }

// infer returns the task, and the reason for it if it is a close call.
func (c *census) infer() (task Task, why string, err error) {
	distinct := len(c.keys)
	switch {
	case c.numbers < c.rows && 2*c.numbers > c.rows:
		return "", "", fmt.Errorf("%s is not a number, as most labels are; mend it, or pass --task classify if it is a class", c.firstText)
	case c.numbers < c.rows:
		return Classify, "", nil
	case c.fractions || distinct > manyValues:
		return Regress, "", nil
	}
	low, high := math.Inf(1), math.Inf(-1)
	for _, key := range c.keys {
		low, high = min(low, key.number), max(high, key.number)
	}
	small := low >= -1 && high <= fewValues
	why = fmt.Sprintf("since the label has %d distinct whole numbers in %s; ", distinct, count(c.rows, "row"))
	switch {
	case distinct > fewValues || !small && c.rows < 2*distinct:
		return Regress, why + "pass --task classify if they are classes", nil
	case distinct == 2 || distinct <= plainClasses && low <= 1 && int(high-low) == distinct-1:
		return Classify, "", nil
	}
	return Classify, why + "pass --task regress if they are amounts", nil
}

// classes returns the names in class order, and the class of each id.
func (c *census) classes(name string) (names []string, classOf []float32, err error) {
	switch {
	case len(c.keys) > maxClasses:
		return nil, nil, fmt.Errorf("the label %q has more than the limit of %d classes; is it the right column?", name, maxClasses)
	case len(c.keys) == 1:
		return nil, nil, fmt.Errorf("the label %q is %s in every row; classifying needs at least two classes", name, table.Quote([]byte(c.names[0])))
	}
	classOf = make([]float32, len(c.keys))
	for class, key := range slices.SortedFunc(slices.Values(c.keys), classKey.compare) {
		id := c.ids[key]
		names, classOf[id] = append(names, c.names[id]), float32(class)
	}
	return names, classOf, nil
}
