package clustertest

import "testing"

func TestRayStatus(t *testing.T) {
	l := enterWithPeers(t)
	if l == nil {
		return
	}
	head, laptop := l.host("head"), l.host("laptop")
	head.startHead("0")
	l.host("a").join("--resources", "GPU=2,fast_ssd=1")
	l.host("b").join().kill()
	laptop.copyAuthority(head)
	const submit = "gyre job submit --address head --no-wait "
	laptop.shell(submit + "--resources GPU=0.5 -- sleep 1000")
	laptop.awaitStatus("RUNNING")
	laptop.shell(submit + "--resources GPU=2 -- true; " + submit + "--workers 2 --resources CPU=0.5,GPU=1 -- true")
	laptop.awaitStatus(`(?m)^b .*dead`)

	// This is what Ray's job clients need, and --address overrides it.
	t.Setenv("RAY_ADDRESS", "https://head:8265")
	const status = "ray status --address head:8265"
	start := func(h *host, line string) *process { return h.start("sh", "-c", line) }
	local, remote := start(head, status), start(laptop, "RAY_USE_TLS=1 RAY_TLS_CA_CERT=ca.pem "+status+" -v")
	plain, wrong := start(laptop, status), start(head, "RAY_AUTH_TOKEN=wrong "+status)
	driver := start(head, `python -c 'import ray; ray.init("head:8265")'`)
	for _, p := range []*process{local, remote} {
		l.match(p.wait(0), "Active:\n 1 a\nIdle:\n 1 head\n", `failures:\n b: .*10\.9\.0\.4`,
			`Usage:\n 0\.0/1\.0 CPU\n 0\.5/2\.0 GPU\n 0\.0/1\.0 fast_ssd\n 0B/\S+ memory\n`,
			`{'GPU': 2\.0}: 1\+ pending`, `{'CPU': 0\.5, 'GPU': 1\.0} \* 2 \(PACK\): 1\+ pending`)
	}
	l.match(remote.text(), `Node: \w{56} \(a\)\n Usage:\n.*CPU\n  0\.5/2\.0 GPU`)
	l.match(plain.wait(1), "only HTTPS.*RAY_USE_TLS=1")
	l.match(wrong.wait(1), "Invalid authentication token")
	l.match(driver.wait(1), "this is a Gyre head.*ray job submit")
}
