// Package client talks to a head: it finds the token, sends a job's files, follows the job, and
// copies its checkpoints.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/proto"
)

// A Client is a connection to a head.
type Client struct{ *protocol.Conn }

// ParseAddress turns HOST, HOST:PORT or a URL into a host and port. For "" it uses the address in the environment, or
// else that of the head that the user last started here, or else loopback at the default port.
func ParseAddress(text string) (string, error) {
	text = strings.TrimSpace(cmp.Or(text, os.Getenv(protocol.AddressVar), localHead(), network.Loopback))
	full, usual := text, strconv.Itoa(protocol.DefaultPort)
	if ip := net.ParseIP(text); ip != nil {
		full = net.JoinHostPort(text, usual)
	}
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	if strings.Contains(text, "@") {
		return "", fault.Inputf("a head's address holds no user or token; set %s or %s", auth.TokenVar, auth.FileVar)
	}
	if err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" &&
		strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment == "" {
		port := cmp.Or(u.Port(), usual)
		if n, err := strconv.ParseUint(port, 10, 16); err == nil && n > 0 {
			return net.JoinHostPort(u.Hostname(), port), nil
		}
	}
	return "", fault.Inputf("%q is not a head's address; write it as HOST:PORT or http://HOST:PORT", text)
}

// FindToken returns the token of the head at a host and port. That is the given one, or else the
// environment's, or else one of those that the user's folder holds.
func FindToken(ctx context.Context, address, given string) (token string, err error) {
	if given == "" {
		if given, err = auth.Given(""); err != nil {
			return "", err
		}
	}
	tokens := []string{given}
	if given == "" {
		tokens = storedTokens(network.Port(address))
	}
	have := len(tokens) > 0
	if network.IsLoopback(network.Host(address)) {
		tokens = append(tokens, auth.Public)
	}
	hint := fmt.Sprintf("copy the head's token file here, and name it in --token-file or %s, or put the token in %s",
		auth.FileVar, auth.TokenVar)
	switch token, err = auth.Identify(ctx, address, tokens); {
	case errors.Is(err, auth.ErrToken) && have:
		return "", fault.Inputf("the head at %s has another token: %s", address, hint)
	case errors.Is(err, auth.ErrToken):
		return "", fault.Inputf("the head at %s needs its token: %s", address, hint)
	case err != nil:
		return "", &UnreachableError{address, err}
	}
	return token, nil
}

// An UnreachableError says that no head answers at an address.
type UnreachableError struct {
	Address string
	Err     error
}

func (e *UnreachableError) Unwrap() error { return e.Err }

func (e *UnreachableError) Error() string {
	cause := e.Err
	if op, ok := errors.AsType[*net.OpError](cause); ok && op.Op == "dial" {
		cause = op.Err
	}
	return fmt.Sprintf(
		"no head answers at %s (%v); check the address, and that the head was started with a --host that can be "+
			"reached from here", e.Address, cause)
}

// Connect finds the head at an address as a user writes it.
func Connect(ctx context.Context, address, token string) (*Client, error) {
	address, err := ParseAddress(address)
	if err != nil {
		return nil, err
	}
	if token, err = FindToken(ctx, address, token); err != nil {
		return nil, err
	}
	return Dial(address, token)
}

// Dial prepares a connection to a head whose host, port and token are known.
func Dial(address, token string) (*Client, error) {
	conn, err := protocol.Dial(address, token, "this program")
	return &Client{conn}, err
}

// ErrLost is wrapped by the error of a call whose head went away.
var ErrLost = errors.New("lost the head")

// Explain turns the error of a gRPC call into a message for the user.
func (c *Client) Explain(err error) error {
	if protocol.IsBreak(err) {
		return fmt.Errorf("%w at %s: %w", ErrLost, c.Address, protocol.Plain(err))
	}
	return protocol.Plain(err)
}

// AwaitExit waits a little for a head that has been shut down to give up its port.
func (c *Client) AwaitExit(ctx context.Context) {
	c.Close()
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	for {
		if _, err := network.Reach(ctx, c.Address); err != nil || !protocol.Pause(ctx) {
			return
		}
	}
}

// SendFile uploads the file at a path, which a file store calls name, unless the head has it.
func (c *Client) SendFile(ctx context.Context, path, name string) error {
	if has, err := c.Has(ctx, &proto.Name{Name: name}); err != nil || has.GetYes() {
		return c.Explain(err)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	got, err := c.Send(ctx, file)
	if err == nil && got != name {
		err = fmt.Errorf("%s changed while it was being sent", path)
	}
	return err
}

// Send uploads a file, and returns its name in the head's file store.
func (c *Client) Send(ctx context.Context, r io.Reader) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Upload(ctx)
	if err != nil {
		return "", c.Explain(err)
	}
	// When a Send fails, CloseAndRecv has the reason.
	if err := protocol.SendAll(r, func(data []byte) error {
		return stream.Send(&proto.Chunk{Data: data})
	}); err != nil && !errors.Is(err, io.EOF) {
		return "", c.Explain(err)
	}
	name, err := stream.CloseAndRecv()
	return name.GetName(), c.Explain(err)
}
