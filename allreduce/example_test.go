package allreduce_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/allreduce"
)

// Three ranks sum their gradients. Here they are goroutines; as a rule each is a
// process, and gets the token and the addresses from whatever started it.
func Example() {
	token := rand.Text()
	var endpoints []*allreduce.Endpoint
	var peers []string
	for range 3 {
		endpoint, err := allreduce.Listen("127.0.0.1:0", token)
		if err != nil {
			log.Fatal(err)
		}
		endpoints, peers = append(endpoints, endpoint), append(peers, endpoint.Addr())
	}

	ranks, ctx := errgroup.WithContext(context.Background())
	for rank, endpoint := range endpoints {
		ranks.Go(func() error { return work(ctx, endpoint, rank, peers) })
	}
	if err := ranks.Wait(); err != nil {
		log.Fatal(err)
	}
	// Output: [30] [3 3 6 6]
}

func work(ctx context.Context, endpoint *allreduce.Endpoint, rank int, peers []string) error {
	defer func() { _ = endpoint.Close() }() // This closes the group too.
	group, err := endpoint.Join(ctx, allreduce.Config{Rank: rank, Peers: peers, Generation: 1})
	if err != nil {
		return err
	}

	rows := []int64{10}
	if err := allreduce.Sum(ctx, group, rows); err != nil {
		return err
	}

	gradients := make([]float32, 4)
	reducer := group.Reducer(ctx)
	gradients[2], gradients[3] = 2, 2
	reducer.Start(gradients[2:]) // This bucket travels while the next is computed.
	gradients[0], gradients[1] = 1, 1
	reducer.Start(gradients[:2])
	if err := reducer.Wait(); err != nil {
		return err
	}

	if rank == 0 {
		fmt.Println(rows, gradients)
	}
	return nil
}
