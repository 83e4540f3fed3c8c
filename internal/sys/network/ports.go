package network

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// PortsVar names the variable with the range, such as 20000-20999, that free ports are taken from. Workers inherit it.
const PortsVar = "GYRE_PORTS"

// ParsePorts reads a range of ports, which includes both ends.
func ParsePorts(text string) (first, last int, err error) {
	from, to, _ := strings.Cut(text, "-")
	first, err = strconv.Atoi(from)
	if last, _ = strconv.Atoi(to); err != nil || first < 1 || last < first || last > math.MaxUint16 {
		return 0, 0, fmt.Errorf("%q is no range of ports, such as 20000-20999", text)
	}
	return first, last, nil
}

// OnFreePort calls bind with the ports of [PortsVar], until one is not in use. With no range, it calls it with 0.
func OnFreePort(bind func(port int) error) error {
	text := os.Getenv(PortsVar)
	if text == "" {
		return bind(0)
	}
	first, last, err := ParsePorts(text)
	if err != nil {
		return fmt.Errorf("%s: %w", PortsVar, err)
	}
	for _, offset := range rand.Perm(last - first + 1) {
		// memberlist does not wrap its errors.
		if err := bind(first + offset); err == nil || !strings.Contains(err.Error(), syscall.EADDRINUSE.Error()) {
			return err
		}
	}
	return fmt.Errorf("every port of %s is in use; give the node more with --ports", text)
}

// claimPort keeps Gyre's other processes off a TCP port that nothing holds, by holding the UDP port of that number.
func claimPort(port int) (*net.UDPConn, error) { return net.ListenUDP("udp", &net.UDPAddr{Port: port}) }

// A Reservation is a port for another program to listen on. Nothing answers there meanwhile.
type Reservation struct {
	Port  string
	held  *os.File
	claim *net.UDPConn // in a small range, another worker would often pick the port before the program has taken it
}

// Reserve takes a free port.
func Reserve() (r *Reservation, err error) {
	err = OnFreePort(func(port int) (err error) {
		if r = new(Reservation); port != 0 {
			if r.claim, err = claimPort(port); err != nil {
				return err
			}
		}
		if err = r.hold(port); err != nil && r.claim != nil {
			_ = r.claim.Close()
		}
		return err
	})
	return r, err
}

func (r *Reservation) hold(port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	syscall.CloseOnExec(fd)
	r.held, err = os.NewFile(uintptr(fd), "a port"), syscall.Bind(fd, &syscall.SockaddrInet4{Port: port})
	address, nameErr := syscall.Getsockname(fd)
	if err := errors.Join(err, nameErr); err != nil {
		return errors.Join(err, r.held.Close())
	}
	r.Port = strconv.Itoa(address.(*syscall.SockaddrInet4).Port)
	return nil
}

// HandOver lets a program listen on the port. Gyre's processes keep off it for as long as the reservation is reachable.
func (r *Reservation) HandOver() { _ = r.held.Close() }
