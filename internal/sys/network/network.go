// Package network opens TCP connections that detect a network partition, and finds this machine's addresses.
package network

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"time"
)

const (
	// DialLimit lets a lost SYN be sent twice more.
	DialLimit = 4 * time.Second
	// CutLimit is how long a peer's kernel may stay silent. It answers for a busy or frozen process,
	// so only a dead machine or a partition takes this long.
	CutLimit = 6 * time.Second

	// Loopback is where everything listens unless it is told otherwise.
	Loopback = "127.0.0.1"
)

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: CutLimit / 3, Interval: CutLimit / 6, Count: 4}

// Dial connects to a host and port.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: DialLimit, KeepAliveConfig: keepAlive, Control: setUserTimeout}
	return dialer.DialContext(ctx, "tcp", address)
}

// Listen listens at a host and port. Port 0 means any that is free, within [PortsVar].
func Listen(address string) (listener net.Listener, err error) {
	config := net.ListenConfig{KeepAliveConfig: keepAlive, Control: setUserTimeout}
	config.SetMultipathTCP(false) // which lacks the option that setUserTimeout sets
	if Port(address) != "0" {
		return config.Listen(context.Background(), "tcp", address)
	}
	err = OnFreePort(func(port int) error {
		if port != 0 {
			claim, err := claimPort(port)
			if err != nil {
				return err
			}
			defer func() { _ = claim.Close() }()
		}
		listener, err = config.Listen(context.Background(), "tcp", net.JoinHostPort(Host(address), strconv.Itoa(port)))
		return err
	})
	return listener, err
}

// Reach connects to an address and hangs up. It returns the IP address that this machine used.
func Reach(ctx context.Context, address string) (string, error) {
	conn, err := Dial(ctx, address)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	return Host(conn.LocalAddr().String()), nil
}

// Host returns an address without its port.
func Host(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// Port returns an address without its host.
func Port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// IsLoopback reports whether a host is written as one of loopback.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// IsAny reports whether a host stands for all of a machine's addresses.
func IsAny(host string) bool { return net.ParseIP(host).IsUnspecified() }

// Resolve returns a host's IP address, version 4 if it has both.
func Resolve(host string) (string, error) {
	address, err := net.ResolveIPAddr("ip", host)
	if err != nil {
		return "", err
	}
	return address.IP.String(), nil
}

// Interface returns the name of the interface that has an IP address, or "".
func Interface(ip string) string {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		for _, a := range addresses {
			if a, ok := a.(*net.IPNet); ok && a.IP.Equal(net.ParseIP(ip)) {
				return i.Name
			}
		}
	}
	return ""
}

// Own guesses the address by which other machines reach this one: that of the first name that
// leads to one of its interfaces, or else of its host name, or else of its first interface.
func Own(names ...string) (string, error) {
	var own []string
	interfaces, _ := net.Interfaces()
	for _, version4 := range []bool{true, false} {
		for _, i := range interfaces {
			addresses, _ := i.Addrs()
			for _, a := range addresses {
				if a, ok := a.(*net.IPNet); ok && i.Flags&net.FlagRunning != 0 && a.IP.IsGlobalUnicast() &&
					(a.IP.To4() != nil) == version4 {
					own = append(own, a.IP.String())
				}
			}
		}
	}
	if len(own) == 0 {
		return "", errors.New("this machine has no address besides loopback")
	}
	if hostname, err := os.Hostname(); err == nil {
		names = append(names, hostname)
	}
	for _, name := range names {
		if len(own) == 1 {
			break
		}
		ip, _ := Resolve(name)
		for _, candidate := range own {
			if candidate == ip {
				return ip, nil
			}
		}
	}
	return own[0], nil
}
