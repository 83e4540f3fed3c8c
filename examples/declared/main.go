// Declared trains on the digits with a declared job. Run it from the root of the repository.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/gyre/gyre"
)

func main() {
	gyre.Main() // in a worker process, this never returns
	result, err := gyre.Train(context.Background(), gyre.Job{
		TrainPath:      "examples/digits/train.csv",
		ValidationPath: "examples/digits/test.csv",
		Label:          "digit",
		NumWorkers:     2,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("accuracy %.3f, saved in %s\n", result.Metrics["val_accuracy"], result.Checkpoint)
}
