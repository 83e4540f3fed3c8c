package proto_test

import (
	"fmt"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/gyre/gyre/proto"
)

func Example() {
	sent, received := &proto.JobSpec{Function: "digits", Workers: 4}, new(proto.JobSpec)
	wire, err := protobuf.Marshal(sent)
	if err == nil {
		err = protobuf.Unmarshal(wire, received)
	}
	fmt.Println(received.GetFunction(), received.GetWorkers(), err)
	// Output: digits 4 <nil>
}
