// Package searchlog has the format of a search's journal, which package tune writes and the dashboard shows.
//
// A journal is a [Header], and then one [Entry] a line. Each line is written at once, so whenever the writer dies, only
// the last can be cut short.
package searchlog

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/jsonl"
)

const (
	// JournalFile is the journal's name in the search's folder.
	JournalFile = "search.jsonl"
	// ResultsFile is beside it, and is written whenever the search stops.
	ResultsFile = "results.json"
	// Format is the version of the journal.
	Format = 1
)

// TrialFolder names the folder of a trial that PBT has given another trial's checkpoint the given number of times.
func TrialFolder(trial, copies int) string {
	if copies > 0 {
		return fmt.Sprintf("trial-%05d.%d", trial, copies)
	}
	return fmt.Sprintf("trial-%05d", trial)
}

// A Header is a journal's first line.
type Header struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Settings are the ones that cannot change on a resume.
	Settings map[string]json.RawMessage `json:"settings"`
	// DataBytes is the size of the data, wherever that has moved, or 0 if it is not known.
	DataBytes int64 `json:"data_bytes,omitempty"`
	// Pins has the commit that each hf:// branch or tag named when the search began.
	Pins map[string]string `json:"pins,omitempty"`
}

// An Entry is a report, or the new state of some trials. A reader chooses its own types for a trial and for metrics.
type Entry[T, M any] struct {
	Trial   int `json:"trial,omitempty"`
	Report  int `json:"report,omitempty"`
	Metrics M   `json:"metrics,omitempty"`

	Trials []T `json:"trials,omitempty"`
}

// A DamageError names a line that cannot be decoded or applied.
type DamageError struct {
	Path string
	Line int
	Err  error
}

func (e *DamageError) Error() string { return fmt.Sprintf("line %d of %s is damaged", e.Line, e.Path) }

// Read passes a journal's header to begin and each entry to apply, and returns the size of the lines that they took.
// It skips a last line that is cut short. An error of apply is returned in a [DamageError].
func Read[T, M any](file *os.File, begin func(Header) error, apply func(Entry[T, M]) error) (size int64, _ error) {
	return jsonl.Read(file, jsonl.NoLimit, func(number int, line []byte) (err error) {
		if number > 1 {
			var e Entry[T, M]
			if err = json.Unmarshal(line, &e); err == nil {
				err = apply(e)
			}
			if err != nil {
				return &DamageError{file.Name(), number, err}
			}
			return nil
		}
		var h Header
		if err = json.Unmarshal(line, &h); err != nil {
			return &DamageError{file.Name(), number, err}
		} else if h.Format != Format {
			return fault.Inputf("%s is in format %d; this Gyre reads format %d", file.Name(), h.Format, Format)
		}
		return begin(h)
	})
}
