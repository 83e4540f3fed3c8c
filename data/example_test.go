package data_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gyre/gyre/data"
)

func Example() {
	ctx := context.Background()
	train, _, err := data.Fit(ctx, data.Source{Path: "../examples/digits/train.csv"}, data.Spec{Label: "digit"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(train.Schema().Summary())

	const rank, world, epoch = 1, 2, 0
	shard, err := train.Shard(data.Order{Batch: 512, Seed: 1}, rank, world)
	if err != nil {
		log.Fatal(err)
	}
	for index := range shard.Steps() {
		batch, err := shard.Batch(ctx, epoch, index)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.Rows, "rows at", batch.Offset, "of", batch.Total)
	}
	// Output:
	// classify "digit" (10 classes) from 64 features
	// 256 rows at 256 of 512
	// 256 rows at 256 of 512
	// 206 rows at 207 of 413
}
