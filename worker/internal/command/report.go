package command

import (
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/cluster/scriptreport"
)

// A scriptReport is one line that a script has written to its pipe.
type scriptReport struct {
	step, epoch *int64
	metrics     map[string]float64
	checkpoint  string
	sharded     bool
	question    string // the name of a file in the same folder, which the reply of the job's client replaces
	reply       string // the name of a second pipe in the same folder, on which the script waits for the result
}

// stringOrNonFinite finds NaN and the infinities, which Python writes although JSON lacks them. It also matches
// strings, so that their contents are left alone.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// replyName finds the reply pipe in a line that a concurrent writer has corrupted, so that its sender does not hang.
var replyName = regexp.MustCompile(`"` + scriptreport.ReplyKey + `":"([\w-]+)"`)

const nanPlaceholder = "0e999"

func parseReport(line []byte) (r scriptReport, err error) {
	line = stringOrNonFinite.ReplaceAllFunc(line, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return []byte(strings.NewReplacer("NaN", nanPlaceholder, "Infinity", "1e999").Replace(string(token)))
	})
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(line, &fields); err != nil || fields == nil {
		return r, errors.New("it is not a JSON object")
	}
	r.metrics = map[string]float64{}
	for name, value := range fields {
		number, err := strconv.ParseFloat(string(value), 64)
		isNumber, whole := err == nil || errors.Is(err, strconv.ErrRange), new(int64(min(max(number, 0), 1<<62)))
		if string(value) == nanPlaceholder {
			number = math.NaN()
		}
		switch err = nil; {
		case string(value) == "null":
		case name == "checkpoint":
			err = json.Unmarshal(value, &r.checkpoint)
		case name == "sharded":
			err = json.Unmarshal(value, &r.sharded)
		case name == scriptreport.ReplyKey:
			_ = json.Unmarshal(value, &r.reply)
		case name == questionKey:
			_ = json.Unmarshal(value, &r.question)
		case name == "step" && isNumber:
			r.step = whole
		case name == "epoch" && isNumber:
			r.epoch = whole
		case isNumber:
			r.metrics[name] = number
		}
		if err != nil {
			return r, errors.New("checkpoint must be a folder's path, and sharded true or false")
		}
	}
	return r, nil
}
