package clustertest

import (
	"strings"
	"testing"
)

func TestAPreemptedJobEndsWithTheSameBits(t *testing.T) {
	l := enter(t)
	if l == nil {
		return
	}
	laptop, _ := l.cluster("a", "b")
	o := workers(2)
	o.MaxRestarts = -1
	r := laptop.loop(o)
	g := r.group(0, "a b")
	l.train(7)

	// The urgent command never ends by itself.
	urgent := laptop.start("gyre", "job", "submit", "--address", "head", "--priority", "5", "--time-limit", "1s",
		"--tenant", "ops", "--resources", "CPU=1", "--", "sleep 1000")
	l.match(urgent.wait(130), "it reached its time limit of 1s")
	r.group(g.Generation, "a b")
	r.wantSameBits(0)
	l.match(r.text(), "it made way for a job of higher priority")
	l.match(laptop.status(), `TENANT +CPU HOURS +GPU HOURS\n\(none\) .*\nops +0\.00 +0\.00`)

	l.match(laptop.run(130, "gyre", "train", l.path("digits/train.csv"), "--label", "digit", "--epochs", "100000",
		"--address", "head", "--time-limit", "2s"), "it reached its time limit of 2s")
}

func TestAClusterBehindFirewalls(t *testing.T) {
	l := enter(t)
	if l == nil {
		return
	}
	const ports = "20000-20003"
	head, a, b, laptop := l.host("head"), l.host("a"), l.host("b"), l.host("laptop")
	for _, h := range []*host{head, a, b} {
		h.run(0, "nft", `add table ip wall; add chain ip wall in { type filter hook input priority 0; }
			add rule ip wall in iif eth0 tcp flags == syn tcp dport != { 8265, `+ports+` } counter drop
			add rule ip wall in iif eth0 udp dport != `+ports+` counter drop`)
	}
	head.startHead("1", "--ports", ports)
	a.join("--ports", ports)
	b.join("--ports", ports, "--cpus", "5", "--resources", "many=5")
	o := workers(3)
	o.Placement = "spread"
	r := laptop.loop(o)
	l.train(5)
	r.wantSameBits(0)
	submit := "gyre job submit --address head --workers "
	l.match(laptop.shell(submit+`2 -- 'echo port $MASTER_PORT'`), `port 2000[0-3]\n`)
	l.match(
		laptop.run(1, strings.Fields(submit+"5 --resources many=1 -- true")...),
		"every port of "+ports+" is in use",
	)
	for _, h := range []*host{head, a, b} {
		if rules := h.shell("nft list ruleset"); strings.Count(rules, "packets 0 ") != 2 {
			t.Errorf("%s dropped packets:\n%s", h.name, rules)
		}
	}
}

func TestAJobPastItsMemory(t *testing.T) {
	l := enter(t)
	if l == nil {
		return
	}
	head := l.host("head")
	head.startHead("2")
	// Each dd holds its buffer while it waits to write to a reader that never reads.
	submit := func(buffers string) *process {
		return head.start(
			"gyre",
			"job",
			"submit",
			"--resources",
			"memory=100MiB",
			"--",
			`for size in `+buffers+`; do dd if=/dev/zero bs=$size count=1 | { head -c1 >/dev/null; echo holds; sleep 1000; } &
			done; until [ -e `+l.path(
				"go",
			)+` ]; do sleep 0.02; done`,
		)
	}
	neighbour := submit("60M").await("holds")
	l.match(
		submit("60M 60M").wait(1),
		`the command on node head was killed for using 1\S+MiB of memory, more than the 100MiB`,
	)
	l.write("go", "")
	neighbour.wait(0)
	l.wantTidy(workerLine + `|^sleep\x001000`)
}
