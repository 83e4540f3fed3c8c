package network_test

import (
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/sys/network"
)

func TestBadRangesOfPorts(t *testing.T) {
	for _, text := range []string{"80", "0-9", "9-8", "1-65536", "a-b", "-1-5"} {
		t.Setenv(network.PortsVar, text)
		if _, err := network.Listen("127.0.0.1:0"); err == nil || !strings.Contains(err.Error(), "no range of ports") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
