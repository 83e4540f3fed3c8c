package clustertest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

// makeKey makes the lab's key for SSH. It comes before the hosts.
func (l *lab) makeKey() {
	// Root's own files play no part, and its login has a password that is not locked.
	l.sh(`cd "$1"; ssh-keygen -q -t ed25519 -N '' -f key
		sed "s|^root:.*|root:*:0:0::$1/home:/bin/sh|" /etc/passwd >passwd; mount --bind passwd /etc/passwd`, l.dir)
}

// sshd lets the lab's key in as root, whose home is the host's own folder.
func (h *host) sshd() {
	h.run(0, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "host_key")
	h.start("sh", "-ec",
		`mount -t tmpfs none /run; mkdir /run/sshd; `+
			`exec "$(command -v sshd)" -D -e -f /dev/null -h "$HOME/host_key" "$@"`, "sh",
		"-o", "AuthorizedKeysFile="+h.lab.path("key.pub"), "-o", "StrictModes=no", "-o", "PidFile=none",
		"-o", "SetEnv=HOME="+h.lab.path("home")).await("listening on 0.0.0.0")
}

func (h *host) knownHost() string {
	key, err := os.ReadFile(h.path("host_key.pub"))
	h.must(err)
	return h.ip + " " + string(key)
}

func TestUpDownAndAProvider(t *testing.T) {
	l := enter(t, "ssh", "sshd", "ssh-keygen")
	if l == nil {
		return
	}
	l.makeKey()
	hosts := []*host{l.host("head"), l.host("b"), l.host("c")}
	cloud, laptop := l.host("cloud"), l.host("laptop")
	for _, h := range hosts {
		h.sshd()
	}
	example, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", "cluster", "cluster.yaml"))
	l.must(err)
	file := l.write("cluster.yaml", strings.Replace(string(example), "idle_timeout: 5m", "idle_timeout: 2s", 1))
	// This cloud fails once, and then has machines whose name is all that they are.
	l.must(os.WriteFile(hosts[0].path("add-node"), []byte(`#!/bin/sh -e
		mkdir failed 2>/dev/null && echo "out of stock for $GYRE_TOKEN" && exit 1
		exec nsenter -t `+cloud.pid+` -n -m -u `+bin+
		`/gyre start --join "$2" --name "$1" --resources "$GYRE_NODE_RESOURCES" --background --state "$HOME/$1"`),
		0o700))
	l.must(os.WriteFile(hosts[0].path("remove-node"), []byte(`#!/bin/sh
		echo "$1" >>`+l.path("removed")+`; ! rmdir `+l.path("stuck")), 0o700))

	// An unknown host key, or a changed one, starts nothing anywhere.
	l.write("known_hosts", hosts[0].knownHost()+strings.Replace(hosts[0].knownHost(), hosts[0].ip, hosts[1].ip, 1))
	l.match(laptop.run(2, "gyre", "up", file), `10\.9\.0\.2: its host key is not known, or has changed`,
		`10\.9\.0\.3: its host key`)
	l.wantTidy(gyreLine)

	l.write("known_hosts", hosts[0].knownHost()+hosts[1].knownHost()+hosts[2].knownHost())
	l.match(laptop.shell("cd ..; gyre up cluster.yaml"), "--address https://10.9.0.1:8265\n",
		"to use Ray: .*--verify .*ca.pem")
	l.match(laptop.status(), "3 nodes alive", `10\.9\.0\.3 +alive +0/1 .* ssd 0/1`)
	l.match(laptop.run(0, "gyre", "up", file), "10.9.0.2: is running already")
	if mode := hosts[1].run(0, "stat", "-c", "%a", ".gyre/clusters/lab/10.9.0.2/token"); mode != "600\n" {
		t.Errorf("the token has mode %s", mode)
	}

	// No host of the file has room for these workers.
	train := l.digits("--address", "head", "--workers", "2", "--resources", "CPU=4,memory=1MiB", "--threads", "1")
	const drainLarge = "gyre drain 10.9.0.2; gyre drain 10.9.0.1"
	hosts[0].shell(drainLarge)
	l.match(laptop.run(2, append(train, "--workers", "3")...), "can never fit")
	text := laptop.run(0, train...)
	l.match(text, "the provider's add of auto-\\w+ failed .*out of stock for TOKEN")
	if nodes := l.only(text, "group").nodes(); !regexp.MustCompile(`^auto-\w+ auto-\w+$`).MatchString(nodes) {
		t.Errorf("the group is on %s", nodes)
	}
	laptop.wantHash(text, "--workers", "2")
	l.until("the idle machines and the failed one are removed", func() bool {
		return strings.Count(l.read("removed"), "\n") == 3
	})
	l.match(laptop.status(), "1 node alive")

	// Going down saves a job, and removes the provider's machines.
	p := laptop.start(append(train, "--workers", "1", "--epochs", "100000")...).await(`"epoch"`)
	laptop.shell("cd ..; gyre down cluster.yaml")
	l.match(p.wait(130), "the cluster was stopped, and saved")
	if removed := l.read("removed"); strings.Count(removed, "\n") != 4 {
		t.Errorf("these were removed:\n%s", removed)
	}
	l.wantTidy(gyreLine)
	laptop.run(0, "gyre", "down", file)

	// A machine that cannot be removed is named.
	laptop.run(0, "gyre", "up", file)
	hosts[0].shell(drainLarge)
	laptop.start(append(train, "--epochs", "100000")...).await(`"epoch"`)
	l.must(os.Mkdir(l.path("stuck"), 0o700))
	l.match(laptop.run(1, "gyre", "down", file), `machines may be left.*remove of auto-\w+ failed`)
	l.wantTidy(gyreLine)
}
