package pybridge

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gyre/gyre/tune"
)

// scoreName is the one metric that the search sees. The driver makes a lower score the better one.
const scoreName = "score"

// A trialEvent tells the driver what to do with a trial: "start" it, let it "go" on from a report, "stop" it there,
// or "kill" it at once. The search's last event is "end".
type trialEvent struct {
	Do         string      `json:"do"`
	Trial      int         `json:"trial"`
	Params     tune.Params `json:"params,omitempty"`
	Limit      int         `json:"limit"`
	Copies     int         `json:"copies"`
	Checkpoint string      `json:"checkpoint"`
}

// A trialMessage is a trial's report, which gets a "go" or a "stop", or the end of an attempt.
type trialMessage struct {
	Trial      int     `json:"trial"`
	Report     int     `json:"report"`
	Score      float64 `json:"score"`
	Finished   bool    `json:"finished"`
	Error      string  `json:"error"`
	Checkpoint string  `json:"checkpoint"`
	// Abort ends the search, and leaves the trials that are running for a resume.
	Abort bool `json:"abort"`
}

// RunSearch runs the search that the driver orders. The driver runs the trials.
func (d *Driver) RunSearch() error {
	var cfg tune.Config
	if err := d.in.Decode(&cfg); err != nil {
		return fmt.Errorf("the search's settings: %w", err)
	}
	cfg.Metric, cfg.Mode = scoreName, "min"
	var inboxes sync.Map // of a chan trialMessage, by trial
	present, abort := context.WithCancel(context.Background())
	defer abort()
	context.AfterFunc(listen(d, func(m trialMessage) {
		if m.Abort {
			abort()
		} else if inbox, running := inboxes.Load(m.Trial); running {
			select {
			case inbox.(chan trialMessage) <- m:
			case <-present.Done():
			}
		}
	}), abort)
	_, err := tune.Run(present, tune.Callback(func(ctx context.Context, a *tune.Attempt) (bool, error) {
		inbox := make(chan trialMessage, 1)
		inboxes.Store(a.ID, inbox)
		return d.runTrial(ctx, present, a, inbox)
	}), cfg)
	if err != nil && present.Err() == nil && !errors.Is(err, tune.ErrTrialsFailed) { // the driver has their errors
		return err
	}
	send(d, trialEvent{Do: "end"})
	return nil
}

func (d *Driver) runTrial(wanted, present context.Context, a *tune.Attempt, inbox <-chan trialMessage) (bool, error) {
	send(d, trialEvent{"start", a.ID, a.Params, a.Limit, a.Copies, a.Checkpoint})
	for unwanted := wanted.Done(); ; {
		select {
		case <-present.Done():
			return false, nil
		case <-unwanted:
			send(d, trialEvent{Do: "kill", Trial: a.ID})
			unwanted = nil
		case m := <-inbox:
			if m.Report == 0 {
				if a.Checkpoint = m.Checkpoint; m.Error != "" {
					return false, errors.New(m.Error)
				}
				return m.Finished, nil
			}
			if a.Report(m.Report, map[string]float64{scoreName: m.Score}); wanted.Err() == nil {
				send(d, trialEvent{Do: "go", Trial: a.ID})
			} else {
				send(d, trialEvent{Do: "stop", Trial: a.ID})
				unwanted = nil
			}
		}
	}
}
