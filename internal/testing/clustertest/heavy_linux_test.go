//go:build heavy

package clustertest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

// heavy runs an example on two nodes, with the Python of an environment that `bench/peers/install heavy` makes.
func heavy(t *testing.T, suffix, script string, flags ...string) {
	prefix := testenv.Peers() + suffix
	if _, err := os.Stat(prefix); err != nil {
		t.Fatalf("%v: run bench/peers/install heavy", err)
	}
	if l := enter(t, filepath.Join(prefix, "bin", "python")); l != nil {
		l.usePython(prefix)
		laptop, _ := l.cluster("a", "b")
		t.Log(laptop.example(script, "loss", flags...))
	}
}

func TestHuggingFace(t *testing.T) { heavy(t, "-transformers", "huggingface.py", "--workers 2") }

func TestTensorFlow(t *testing.T) {
	heavy(t, "-tensorflow", "multiworker.py", "--workers 2 --tf-config")
}

// onBoth runs scripts on Gyre and on the real Ray, with the Python of an environment that has Ray.
func onBoth(t *testing.T, suffix string, scripts ...string) {
	prefix := testenv.Peers() + suffix
	l := enter(t, filepath.Join(prefix, "bin", "ray"))
	if l == nil {
		return
	}
	l.usePython(prefix)
	l.runScripts(scripts...)
	rays := l.host("rays")
	// Without the file, Ray would ask cloud services where it runs. Its sockets need a short path.
	rays.shell(`echo 'provider: {type: local}' >ray_bootstrap_config.yaml; mount -t tmpfs none /mnt`)
	for _, script := range scripts {
		rays.run(0, "mkdir", script)
		l.wantRaysResult(script, rays.run(0, "RAY_TMPDIR=/mnt", "RAY_USAGE_STATS_ENABLED=0", "GLOO_SOCKET_IFNAME=lo",
			"PYTHONDONTWRITEBYTECODE=1", "python", l.python("tests/scripts/"+script+".py"), l.path("home/"+script)))
	}
}

func TestOnBothTrain(t *testing.T) { onBoth(t, "", "torch_ddp", "xgboost_train", "train_resume") }
func TestOnBothTune(t *testing.T)  { onBoth(t, "", tuneScripts...) }
func TestOnBothKeras(t *testing.T) { onBoth(t, "-ray-tensorflow", "keras_fit") }

func TestOnBothData(t *testing.T) { onBoth(t, "-ray-torch", "data_transforms", "data_train") }

func TestOnBothTrainers(t *testing.T) {
	onBoth(t, "-ray-torch", "lightning_ddp", "transformers_trainer", "transformers_data")
}

// Ray no longer has TransformersTrainer.
func TestTheOlderTransformersTrainer(t *testing.T) {
	prefix := testenv.Peers() + "-ray-torch"
	if l := enter(t, filepath.Join(prefix, "bin", "python")); l != nil {
		l.usePython(prefix)
		l.runScripts("transformers_init")
	}
}
