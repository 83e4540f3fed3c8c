package declared

import (
	"context"
	"maps"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/hf/hub"
	"github.com/gyre/gyre/internal/jobspec"
)

// Pins maps each hf://OWNER/NAME@REVISION of a branch or a tag to the URL of the commit that it named. A client finds
// them once, so that all ranks and generations have the same, and a run or a search keeps them for its resumes.
type Pins map[string]string

// hubURLs returns the settings of a job that name a model on the hub.
func hubURLs(j *jobspec.Job) (urls []*string) {
	for _, url := range []*string{&j.Weights, &j.Tokenizer, &j.Base} {
		if hf.IsHub(*url) {
			urls = append(urls, url)
		}
	}
	return urls
}

func checkHubURLs(j jobspec.Job) error {
	if hf.IsHub(j.Model) {
		return fault.Inputf("model names an architecture; give %s as weights (--weights)", j.Model)
	}
	for _, url := range hubURLs(&j) {
		if _, err := hub.Parse(*url); err != nil {
			return err
		}
	}
	return nil
}

// Add asks the hub for the commits that a job needs, and that p lacks.
func (p Pins) Add(ctx context.Context, j jobspec.Job) error {
	for _, url := range hubURLs(&j) {
		m, err := hub.Parse(*url)
		if err != nil {
			return err
		} else if m.Pinned() || p[m.String()] != "" {
			continue
		}
		pinned, err := hf.Pin(ctx, *url)
		if err != nil {
			return err
		}
		p[m.String()] = pinned
	}
	return nil
}

// Apply returns the job with the commits that p has.
func (p Pins) Apply(j jobspec.Job) jobspec.Job {
	for _, url := range hubURLs(&j) {
		if m, err := hub.Parse(*url); err == nil {
			pinned, _ := hub.Parse(p[m.String()])
			if pinned.Name() == m.Name() { // a stored pin may not lead to another model
				m = pinned
			}
			*url = m.String()
		}
	}
	return j
}

// Pin finds the commits of the request's models. A job that resumes may not need them, so its workers judge a failure.
func (d *Request) Pin(ctx context.Context) error {
	d.Pins = Pins{}
	err := d.Pins.Add(ctx, d.Job)
	if err != nil && d.Job.Resume && ctx.Err() == nil {
		d.PinFailure, err = err.Error(), nil
	}
	return err
}

// pinned returns the request's job at its commits, and the pins that its run keeps. Those of the earlier run come
// first, so a resume is not affected by a branch that has moved.
func (d *Request) pinned(earlier Pins) (jobspec.Job, Pins, error) {
	pins := Pins{}
	maps.Copy(pins, d.Pins)
	maps.Copy(pins, earlier)
	job := pins.Apply(d.Job)
	for _, url := range hubURLs(&job) {
		if m, _ := hub.Parse(*url); !m.Pinned() {
			return job, nil, fault.Inputf("the commit of %s is not known; leave it out to go on with the run's: %s",
				*url, d.PinFailure)
		}
	}
	return job, pins, nil
}
