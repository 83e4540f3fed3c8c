package clustertest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// A pod is as much of one as it takes to run its container's command.
type pod struct {
	Metadata struct {
		Name                string
		Labels, Annotations map[string]string
	}
	Spec struct {
		Hostname, Subdomain string
		Containers          []struct {
			Args []string
			Env  []struct {
				Name, Value string
				ValueFrom   struct {
					FieldRef         struct{ FieldPath string }
					ResourceFieldRef struct{ Resource string }
				}
			}
			VolumeMounts   []struct{ Name, MountPath string }
			ReadinessProbe struct{ HTTPGet struct{ Path string } }
		}
	}
}

// run does a kubelet's part, with a host for the pod and folders for its volumes.
func (p pod) run(h *host) *process {
	container := p.Spec.Containers[0]
	fields := map[string]string{"status.podIP": h.ip, "limits.cpu": "4", "limits.memory": "8589934592"}
	for name, value := range p.Metadata.Annotations {
		fields["metadata.annotations['"+name+"']"] = value
	}
	for name, value := range p.Metadata.Labels {
		fields["metadata.labels['"+name+"']"] = value
	}
	volumes := map[string]string{"token": h.dir, "data": h.lab.path("digits"), "state": h.lab.path("home/state")}
	var command, replacements []string
	for _, mount := range container.VolumeMounts {
		replacements = append(replacements, mount.MountPath, volumes[mount.Name])
	}
	for _, v := range container.Env {
		value := v.Value + fields[v.ValueFrom.FieldRef.FieldPath] + fields[v.ValueFrom.ResourceFieldRef.Resource]
		command, replacements = append(command, v.Name+"="+value), append(replacements, "$("+v.Name+")", value)
	}
	command = slices.Concat(command, []string{"gyre"}, container.Args)
	for i, word := range command {
		command[i] = strings.NewReplacer(replacements...).Replace(word)
	}
	return h.start(append([]string{"-u", "GYRE_TOKEN_FILE"}, command...)...)
}

// TestKubernetes has a real API server and its controllers make pods of the manifests, under the
// strictest pod security. No container runs here, so the pods' commands then run as plain processes.
func TestKubernetes(t *testing.T) {
	l := enter(t, "etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl", "curl")
	if l == nil {
		return
	}
	control := l.host("control")
	control.run(0, "sh", "-ec",
		`openssl ecparam -name prime256v1 -genkey -noout -out key; echo admin,admin,1,system:masters >users`)
	t.Setenv("KUBECONFIG", l.write("kubeconfig", `{"apiVersion": "v1", "kind": "Config", "current-context": "lab",
		"contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}], "users": [{"name": "admin", "user": {"token": "admin"}}],
		"clusters": [{"name": "lab", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true}}]}`))
	servers := []*process{control.start("etcd", "--log-level=error"),
		control.start(strings.Fields(`kube-apiserver --etcd-servers=http://127.0.0.1:2379
		--bind-address=127.0.0.1 --advertise-address=` + control.ip +
			` --cert-dir=certs --token-auth-file=users --service-cluster-ip-range=10.96.0.0/24
		--service-account-issuer=lab --service-account-key-file=key --service-account-signing-key-file=key`)...)}
	l.until("the API server is ready", func() bool {
		return control.start("curl", "-ksf", "-H", "Authorization: Bearer admin",
			"https://127.0.0.1:6443/api/v1/namespaces/default").Wait() == nil
	})
	servers = append(servers, control.start("kube-controller-manager", "--kubeconfig", l.path("kubeconfig"),
		"--secure-port=0", "--leader-elect=false",
		"--controllers=job,deployment,replicaset,statefulset,serviceaccount"))
	control.run(0, "kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted",
		"pod-security.kubernetes.io/warn=restricted")
	control.shell(`cp "$GYRE_TOKEN_FILE" token
		kubectl create secret generic gyre --from-file=token
		kubectl apply --validate=strict --warnings-as-errors -f deploy/kubernetes`)
	var pods struct{ Items []pod }
	l.until("the controllers have made the pods", func() bool {
		pods.Items = nil // or each would keep fields of the pod that was in its place before
		l.must(json.Unmarshal([]byte(control.run(0, "kubectl", "get", "--raw", "/api/v1/namespaces/default/pods")),
			&pods))
		return len(pods.Items) == 6
	})
	for _, server := range servers {
		server.kill()
	}

	// They are sorted by name: the head, two nodes, and the job's three.
	var hosts []*host
	for i, p := range pods.Items {
		hosts = append(hosts, l.host(fmt.Sprint("pod", i)))
		l.sh(`echo "$@" >>/etc/hosts`, hosts[i].ip, p.Spec.Hostname+"."+p.Spec.Subdomain)
	}
	l.sh(`echo "$1" gyre-head >>/etc/hosts`, hosts[0].ip)
	var running []*process
	for i, p := range pods.Items {
		if running = append(running, p.run(hosts[i])); i < 3 {
			running[i].await("is ready")
		}
	}
	l.match(control.run(0, "curl", "-sf",
		"http://gyre-head:8265"+pods.Items[0].Spec.Containers[0].ReadinessProbe.HTTPGet.Path), "^success$")
	control.wantHash(control.run(0, l.digits("--address", "gyre-head", "--workers", "5")...), "--workers", "5")
	if done := l.only(running[3].wait(0)+running[4].wait(0)+running[5].wait(0), "done"); done.Steps != 900 {
		t.Errorf("the job ended with %+v", done)
	}
	for _, p := range slices.Backward(running[:3]) {
		l.signal(p.Process.Pid, syscall.SIGTERM)
		p.wait(0)
	}
	l.wantTidy(gyreLine)
}
