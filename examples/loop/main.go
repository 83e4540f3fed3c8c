// Loop trains on the digits with a hand-written loop. Run it from the root of the repository.
// Ctrl-C saves and stops, and the next run goes on from there.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/model"
)

type settings struct {
	Path   string
	Epochs int
}

var digits = gyre.Register("digits", train)

func train(ctx context.Context, w *gyre.Worker, s settings) error {
	rows, held, err := w.Fit(ctx, data.Source{Path: s.Path}, data.Spec{Label: "digit", Holdout: 0.2})
	if err != nil {
		return err
	}
	shard, err := w.Shard(rows, data.Order{Batch: 64})
	if err != nil {
		return err
	}
	m, err := model.New(model.Config{
		Inputs:  rows.Schema().Inputs(),
		Net:     model.Sequential(model.Linear(128), model.GELU(), model.Dropout(0.1), model.Linear(10)),
		Loss:    model.CrossEntropy(),
		Threads: w.Threads(),
	})
	if err != nil {
		return err
	}
	defer m.Close()
	trainer, err := w.Prepare(m, model.Optimizer{Kind: "adamw", LearningRate: 0.003, WeightDecay: 0.01})
	if err != nil {
		return err
	}

	for range w.Epochs(s.Epochs) {
		for batch := range w.Batches(shard) {
			if _, err := trainer.Step(batch); err != nil {
				return err
			}
		}
		sums, err := trainer.Evaluate(held)
		if err != nil {
			return err
		}
		accuracy := float64(sums.Correct) / float64(sums.Rows)
		if _, err := w.Report(0, map[string]float64{"accuracy": accuracy}); err != nil {
			return err
		}
		w.Checkpoint(-accuracy) // lower is better
	}
	return nil
}

func main() {
	gyre.Main()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	result, err := digits.Run(ctx, settings{Path: "examples/digits/train.csv", Epochs: 10},
		gyre.RunConfig{NumWorkers: 2, StoragePath: "runs/loop", Resume: true},
		gyre.OnEvent(func(e gyre.Event) {
			if e.Kind == gyre.EventReport {
				fmt.Printf("epoch %d: accuracy %.3f\n", e.Epoch, e.Metrics["accuracy"])
			}
		}))
	if err == nil {
		fmt.Println("best:", result.Best)
	}
	return err
}
