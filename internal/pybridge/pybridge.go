// Package pybridge is the Go side of the Python package. A script's driver starts a gyre process for each job or search
// that it runs, and the two exchange JSON objects, one to a line, over a socket. That process stops its work when the
// driver has gone.
package pybridge

import (
	"context"
	"encoding/json"
	"io"
	"sync"
)

// A Driver is the connection to a script's driver.
type Driver struct {
	in  *json.Decoder
	mu  sync.Mutex
	out *json.Encoder
}

// NewDriver returns a driver that is at the other end of a socket.
func NewDriver(socket io.ReadWriter) *Driver {
	return &Driver{in: json.NewDecoder(socket), out: json.NewEncoder(socket)}
}

// send writes a message. If that fails the driver has gone, which listen notices.
func send[T any](d *Driver, message T) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.out.Encode(message)
}

// Fail tells the driver why its work ends here.
func (d *Driver) Fail(err error) { send(d, map[string]string{"error": err.Error()}) }

// listen passes each message to handle on a new goroutine. The context that it returns ends once the driver has gone.
func listen[T any](d *Driver, handle func(T)) context.Context {
	present, gone := context.WithCancel(context.Background())
	go func() {
		defer gone()
		for {
			var message T
			if d.in.Decode(&message) != nil {
				return
			}
			handle(message)
		}
	}()
	return present
}

// AwaitExit tells the driver where its private head is, and returns a context that ends once the driver has gone.
func (d *Driver) AwaitExit(address, tokenFile string) context.Context {
	send(d, map[string]string{"address": address, "token_file": tokenFile})
	return listen(d, func(struct{}) {})
}
