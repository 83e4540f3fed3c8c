package plan

// bucketFloats is the size, 1 MiB, from which a bucket is worth a collective of its own.
const bucketFloats = 1 << 18

// Slot is a parameter's place among the weights, and its gradient's among the gradients.
type Slot struct {
	Name         string
	Offset, Size int
}

// Layout places a model's parameters in one flat buffer and cuts it into buckets. All of the
// model's plans share it.
type Layout struct {
	Size int   // floats, with the zeros that align each slot
	Cuts []int // where each bucket but the last ends

	slots  []Slot
	byName map[string]Slot
	open   int // where the last bucket starts
}

// Add appends a parameter. Add them in the order in which their gradients are completed.
func (l *Layout) Add(name string, size int) {
	if l.Size-l.open >= bucketFloats {
		l.Cuts, l.open = append(l.Cuts, l.Size), l.Size
	}
	if l.byName == nil {
		l.byName = map[string]Slot{}
	}
	s := Slot{name, l.Size, size}
	l.slots, l.byName[name] = append(l.slots, s), s
	l.Size += Align(size)
}

// Slot returns the place of the named parameter.
func (l *Layout) Slot(name string) (Slot, bool) {
	s, ok := l.byName[name]
	return s, ok
}

// LastBucket returns where the last bucket starts.
func (l *Layout) LastBucket() int { return l.open }
