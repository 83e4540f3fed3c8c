package sysmem

import (
	"testing"
	"testing/fstest"
)

func TestControlGroupsAreHeeded(t *testing.T) {
	root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 9 kB\nMemAvailable:    8 kB\n")}}
	if free, total := measure(root, 1); free != 8192 || total != 9216 {
		t.Errorf("got %d of %d", free, total)
	}
	if free, total := measure(fstest.MapFS{}, 1); free != 1 || total != 1 {
		t.Errorf("got %d of %d", free, total)
	}
	for name, text := range map[string]string{
		"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n", "sys/fs/cgroup/a/memory.max": "5000\n",
		"sys/fs/cgroup/a/memory.current": "3000\n", "sys/fs/cgroup/a/memory.stat": "inactive_file 400\nactive_file 100\n",
	} {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if free, total := measure(root, 1); free != 2500 || total != 5000 {
		t.Errorf("got %d of %d", free, total)
	}
}
