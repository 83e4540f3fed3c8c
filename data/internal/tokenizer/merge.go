package tokenizer

// A symbol is a token in a word's linked list. Its id is none once it is merged into the one before.
type symbol struct{ id, previous, next int32 }

// merge appends what the rules make of a word, in O(n log n). The word may lie in the spare room of ids.
func (w *workspace) merge(ids, word []int32, rules map[[2]int32]rule) []int32 {
	symbols, end := w.symbols[:0], int32(len(word))
	for i, id := range word {
		symbols = append(symbols, symbol{id, int32(i) - 1, int32(i) + 1})
	}
	w.symbols = symbols
	ruleAt := func(at int32) (rule, bool) {
		if at == none || symbols[at].next == end {
			return rule{}, false
		}
		r, ok := rules[[2]int32{symbols[at].id, symbols[symbols[at].next].id}]
		return r, ok
	}
	offer := func(at int32) {
		if r, ok := ruleAt(at); ok {
			w.queue.push(candidate{r, at})
		}
	}
	for at := range end {
		offer(at)
	}
	for len(w.queue) > 0 {
		c := w.queue.pop()
		if r, ok := ruleAt(c.at); !ok || r.id != c.id {
			continue // one of the pair has been merged since
		}
		left := &symbols[c.at]
		right := &symbols[left.next]
		if left.id, left.next, right.id = c.id, right.next, none; left.next != end {
			symbols[left.next].previous = c.at
		}
		offer(left.previous)
		offer(c.at)
	}
	for at := int32(0); at != end; at = symbols[at].next {
		ids = append(ids, symbols[at].id)
	}
	return ids
}

// A candidate is a rule that applied at some place.
type candidate struct {
	rule
	at int32
}

func (c candidate) before(d candidate) bool {
	return c.rank < d.rank || c.rank == d.rank && c.at < d.at
}

// queue is a binary heap. That of package heap would allocate for each candidate.
type queue []candidate

func (q *queue) push(c candidate) {
	h := append(*q, c)
	for i := len(h) - 1; i > 0 && c.before(h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], c
	}
	*q = h
}

func (q *queue) pop() candidate {
	h, last := *q, len(*q)-1
	first := h[0]
	h[0], *q = h[last], h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	return first
}
