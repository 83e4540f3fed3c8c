package bench

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gyre/gyre/jobs"
)

const preemptTarget = 2 // seconds, which here must cover the victim's save too

// preempt measures how long an urgent command takes, on a cluster that a training job fills.
func (b *bench) preempt(ctx context.Context) error {
	w := b.shrunk(tabular)
	path, _, err := w.write(b.scratch)
	if err != nil {
		return err
	}
	head, err := b.startHead(ctx, "--cpus", "2")
	if err != nil {
		return err
	}
	defer head.stop()
	client, err := jobs.Connect(ctx, jobs.Config{Address: head.address, Token: b.token(head.address)})
	if err != nil {
		return err
	}
	defer client.Close()
	victim, err := b.train(ctx, append(strings.Fields("--label y --workers 2 --threads 1 --epochs 1000000"), path,
		"--model", "mlp:"+w.hidden, "--address", head.address)...)
	if err != nil {
		return err
	}
	var seconds Samples
	var failure error
	_, err = follow(victim, func(e event) {
		if e.Event != "group" {
			return
		} else if len(seconds) == b.Rounds || failure != nil {
			_ = victim.Process.Signal(os.Interrupt)
			return
		}
		began := time.Now()
		failure = runUrgent(ctx, client)
		seconds = append(seconds, time.Since(began).Seconds())
	})
	if failure != nil {
		return failure
	} else if len(seconds) < b.Rounds {
		return fmt.Errorf("the victim ended early: %w", err)
	}
	b.add(Row{
		Name: "a command that preempts a training job, from its submission to its end", Unit: "s", Lower: true,
		Ours: seconds, Target: Target{Value: preemptTarget},
	})
	return nil
}

func runUrgent(ctx context.Context, client *jobs.Client) error {
	id, err := client.Submit(ctx, jobs.Request{Entrypoint: "true", CPUs: 2, Priority: 1})
	if err != nil {
		return err
	}
	job, err := client.Wait(ctx, id)
	if err == nil && job.Status != jobs.Succeeded {
		err = fmt.Errorf("the urgent job is %s: %s", job.Status, job.Message)
	}
	return err
}
