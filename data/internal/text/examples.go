package text

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"slices"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/order"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/rng"
)

// examples returns the rows to train on and then, if spec has a Holdout, those held out. fitted is nil if the schema is
// yet to be made.
func (c *corpus) examples(
	ctx context.Context, l *layout, spec kind.Spec, fitted *schema.Schema,
) ([]*kind.Dataset, error) {
	t, s := c.codec, c.codec.stored(c.codec.Vocabulary)
	if fitted != nil {
		s = *fitted
	}
	if l.form == conversations || l.form == completions && t.Chat.Template != "" {
		if _, err := t.template(false); err != nil {
			return nil, fault.Inputf("%s: %w", c.Name(), err)
		}
	}
	settings, err := json.Marshal([]any{s, l.form, l.columns, spec.CacheKey()})
	if err != nil {
		return nil, err
	}
	sets, err := kind.Build(ctx, c.Input, string(settings), func(b *store.Builder) (*kind.Fitted, error) {
		c.screen = input.Skipper{Source: c.Source}
		p := &examplePass{corpus: c, schema: s, spec: spec, fitting: fitted == nil}
		return p.run(ctx, l, b)
	})
	for _, d := range sets {
		e := exampleEncoder{t.exampleLayout(0), d.Table.Width, &d.Schema}
		if d.Features, d.Encode = d.Table.Width, e.encode; t.Rows == schema.Answers {
			d.Targets = t.Context
		}
	}
	return sets, err
}

// exampleLayout returns that of the marked tokens in a stored row, which are followed by one slot for a target.
func (t *Kind) exampleLayout(longest int) tokenLayout {
	return newTokenLayout(longest-1, t.Vocabulary<<(1+table.OneIf(t.TokenTypes)))
}

// An examplePass tokenizes the examples into a temporary file. The longest then gives the width of the stored rows.
type examplePass struct {
	*corpus
	schema  schema.Schema
	spec    kind.Spec
	fitting bool

	spool     *bufio.Writer
	split     *order.Holdout
	readLabel func([]float32, schema.Value) error
	labels    labelTotals
	// rows and inputs count those to train on, and those held out.
	rows, inputs          [2]int
	longest, cut, dropped int
	continued, examples   int
}

// spooled comes before each row's tokens in the file.
type spooled struct {
	Tokens, Side int32
	Target       float32
}

func (p *examplePass) run(ctx context.Context, l *layout, b *store.Builder) (*kind.Fitted, error) {
	if p.codec.Rows == schema.Labelled {
		if p.fitting {
			if err := p.fitLabel(ctx, p.spec, &p.schema); err != nil {
				return nil, err
			}
		}
		p.readLabel, p.labels.trained = kind.LabelUnder(&p.schema.Label), map[int]bool{}
		if !p.fitting && p.codec.IsUnfitted() {
			p.readLabel = publishedLabels(p.schema.Label.Classes, p.readLabel)
		}
	}
	file, err := store.NewFile()
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	p.spool, p.split = bufio.NewWriterSize(file, 1<<16), order.NewHoldout(p.spec.Holdout, p.spec.Seed)
	if err := p.readRecords(ctx, l, p.codec.exampleOf, p.add); err != nil {
		return nil, err
	} else if err := p.checkNotEmpty(); err != nil {
		return nil, fault.Input(err)
	} else if err := p.spool.Flush(); err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrDisk, err)
	}
	result := &kind.Fitted{Notes: append(p.allNotes(), p.cutNotes()...)}
	if p.readLabel != nil && p.fitting {
		result.Notes = append(result.Notes, p.labels.finish(&p.schema.Label, p.examples)...)
	}
	result.Schema = p.schema
	for side, rows := range p.rows {
		result.Tokens = append(result.Tokens, float64(p.inputs[side])/float64(max(rows, 1)))
	}
	return result, p.store(b, bufio.NewReaderSize(io.NewSectionReader(file, 0, math.MaxInt64), 1<<16))
}

func (p *examplePass) add(name string, chunk *table.Chunk, row int, r *record) error {
	if row == 0 {
		p.screen.CountRows(chunk)
	}
	var slots [schema.LabelSlots]float32
	if r.bad == nil && p.readLabel != nil {
		r.blame(row, at(labelPlace, p.readLabel(slots[:], r.label)))
	}
	if r.bad != nil {
		return p.screen.Skip(name, chunk, r.bad)
	}
	target, context := slots[p.schema.Label.LabelSlot()], p.codec.Context
	if p.codec.Rows == schema.Pairs {
		hash := fnv.New64a()
		_, _ = io.WriteString(hash, r.cells[secondPlace])
		target = float32(uint64(rng.Key(0).Sub(hash.Sum64())) >> 40)
	}
	if p.codec.Rows == schema.Answers && !slices.ContainsFunc(r.tokens[min(len(r.tokens), 1):], isMarked) {
		p.dropped += table.OneIf(r.cut)
		return nil
	}
	side := table.OneIf(p.split.Next()) // all the rows of a document are on one side
	p.examples, p.cut = p.examples+1, p.cut+table.OneIf(r.cut)
	if p.readLabel != nil && side == 0 {
		p.labels.add(&p.schema.Label, target)
	}
	tokens := r.tokens
	if r.form == documents && len(tokens) > context+1 {
		for p.continued++; len(tokens) > context+1; tokens = tokens[context:] {
			p.write(tokens[:context+1], side, 0)
		}
	}
	p.write(tokens, side, target)
	return nil
}

func isMarked(token int32) bool { return token&marked != 0 }

// write leaves its errors for the spool's Flush.
func (p *examplePass) write(tokens []int32, side int, target float32) {
	_ = binary.Write(p.spool, binary.NativeEndian, spooled{int32(len(tokens)), int32(side), target})
	_ = binary.Write(p.spool, binary.NativeEndian, tokens)
	p.rows[side]++
	p.inputs[side] += len(tokens) - table.OneIf(p.codec.Rows == schema.Answers)
	p.longest = max(p.longest, len(tokens))
}

func (p *examplePass) checkNotEmpty() error {
	examples := table.Count(p.examples, "example")
	switch {
	case p.examples == 0 && p.dropped > 0:
		return fmt.Errorf("%s: there is nothing to learn from: no answer starts within the first %s of its example; "+
			"raise --max-length", p.Name(), table.Count(p.codec.Context, "token"))
	case p.examples == 0 && p.screen.RowsRead > 0 && len(p.screen.Notes()) == 0:
		return fmt.Errorf("%s: the data set is empty: no row has two tokens", p.Name())
	case p.examples == 0:
		return p.screen.ErrEmpty(p.Label)
	case p.rows[0] == 0:
		return fmt.Errorf("holding out %v of %s leaves none to train on; hold out less", p.spec.Holdout, examples)
	case p.rows[1] == 0 && p.spec.Holdout > 0:
		return fmt.Errorf("holding out %v of %s gives none to validate on; hold out more, or nothing", p.spec.Holdout,
			examples)
	}
	return nil
}

func (p *examplePass) cutNotes() (notes []string) {
	length, all := table.Count(p.codec.Context, "token"), table.Count(p.examples+p.dropped, "example")
	if p.cut+p.dropped > 0 {
		note := fmt.Sprintf("cut %d of %s to %s", p.cut+p.dropped, all, length)
		if p.dropped > 0 {
			note += fmt.Sprintf(", and dropped %d of those, which had no answer left", p.dropped)
		}
		notes = append(notes, note+"; --max-length sets the length")
	}
	if p.continued > 0 {
		notes = append(notes, fmt.Sprintf("split %d of %s into several rows of up to %s", p.continued, all, length))
	}
	return notes
}

// store moves the rows from the file to the builder.
func (p *examplePass) store(b *store.Builder, r io.Reader) error {
	l := p.codec.exampleLayout(p.longest)
	row, tokens := make([]float32, l.width+1), make([]int32, p.longest)
	var parts []*store.Part
	for range 1 + table.OneIf(p.rows[1] > 0) {
		parts = append(parts, b.Part(len(row), order.BlockRows(len(row)), nil))
	}
	err := parts[0].Expect(int64(p.rows[0] + p.rows[1]))
	for left := p.rows[0] + p.rows[1]; left > 0 && err == nil; left-- {
		var head spooled
		err = binary.Read(r, binary.NativeEndian, &head)
		if err = cmp.Or(err, binary.Read(r, binary.NativeEndian, tokens[:head.Tokens])); err == nil {
			l.pack(row, tokens[:head.Tokens])
			row[l.width] = head.Target
			err = parts[head.Side].Append(row)
		}
	}
	return err
}

// An exampleEncoder turns stored examples into rows.
type exampleEncoder struct {
	layout tokenLayout
	width  int
	schema *schema.Schema
}

// encode is a [kind.Encoder].
func (e exampleEncoder) encode(x, y, stored []float32, _ rng.Key, _ uint64) {
	t, label := e.schema.Text, &e.schema.Label
	for row := range slices.Chunk(stored, e.width) {
		n, inputs := int(row[0])+1, x[:t.Context*t.Sequences()]
		x = x[len(inputs):]
		for i := range inputs {
			inputs[i] = noToken
		}
		if t.Rows == schema.Answers {
			for i := range t.Context {
				y[i] = ignoredTarget
			}
			for i := range n - 1 {
				inputs[i] = float32(e.layout.token(row, i) >> 1)
				if next := e.layout.token(row, i+1); next&marked != 0 {
					y[i] = float32(next >> 1)
				}
			}
			y = y[t.Context:]
			continue
		}
		next := [2]int{0, t.Context} // the place in each run
		for i := range n {
			token := e.layout.token(row, i)
			inputs[next[token&marked]] = float32(token >> 1)
			next[token&marked]++
		}
		if y[0] = row[e.width-1]; label.Kind == schema.Number {
			y[0] = float32((float64(y[0]) - label.Center) / label.Scale)
		}
		y = y[1:]
	}
}
