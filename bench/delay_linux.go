package bench

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Delay makes the TUN devices "near" and "far", prints a line, and then passes each packet from one to the other after
// a time. Not every kernel has netem.
func Delay(ctx context.Context, by time.Duration) error {
	var ends [2]*os.File
	for i, name := range []string{"near", "far"} {
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		request, _ := unix.NewIfreq(name)
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
			return err
		}
		ends[i] = os.NewFile(uintptr(fd), name)
	}
	type packet struct {
		content []byte
		due     time.Time
	}
	failed := make(chan error, len(ends))
	for i, from := range ends {
		wire := make(chan packet, 1<<14)
		go func() {
			for room := make([]byte, 1<<16); ; {
				n, err := from.Read(room)
				if err != nil {
					failed <- err
					return
				}
				wire <- packet{append([]byte(nil), room[:n]...), time.Now().Add(by)}
			}
		}()
		go func() {
			for p := range wire {
				time.Sleep(time.Until(p.due))
				_, _ = ends[1-i].Write(p.content) // a device that is down drops it
			}
		}()
	}
	fmt.Println("ready")
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}
