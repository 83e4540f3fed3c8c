package allreduce

import (
	"os"
	"strings"
	"testing"
)

func TestASegmentIsSharedOnlyWithTheSecret(t *testing.T) {
	box, err := openMailbox()
	must(t, err)
	defer box.close()

	if _, err := box.collect(); err == nil {
		t.Error("an empty mailbox gave a segment")
	}
	forged, err := offerSegment(box.name, "a guess")
	must(t, err)
	defer forged.unmap()
	_, err = box.collect()
	wantError(t, err, errNotASegment)

	sent, err := offerSegment(box.name, box.secret)
	must(t, err)
	defer sent.unmap()
	received, err := box.collect()
	must(t, err)
	defer received.unmap()
	sent.writer.count.Store(7)
	if received.writer.count.Load() != 7 {
		t.Error("the memory is not shared")
	}
}

// To a rank on another host, a mailbox looks like one that was closed.
func TestNoSegmentWithoutAMailbox(t *testing.T) {
	box, err := openMailbox()
	must(t, err)
	box.close()
	if _, err := offerSegment(box.name, box.secret); err == nil {
		t.Error("a segment was sent to nobody")
	}
}

func TestCloseUnmapsEverything(t *testing.T) {
	mapped := func() int {
		maps, err := os.ReadFile("/proc/self/maps")
		must(t, err)
		return strings.Count(string(maps), "memfd:gyre-ring")
	}
	groups := form(t, 3, allShared)
	if n := mapped(); n != 6 {
		t.Errorf("three ranks have %d mappings, want two each", n)
	}
	must(t, each(groups, func(_ int, g *Group) error { return g.Close() })...)
	if n := mapped(); n != 0 {
		t.Errorf("%d mappings are left", n)
	}
}
