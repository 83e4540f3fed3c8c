package command

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/workerenv"
	"github.com/gyre/gyre/internal/compute/gpus"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/python"
	"github.com/gyre/gyre/worker/internal/command/venv"
)

const (
	reportVar     = "GYRE_REPORT"
	checkpointVar = "GYRE_CHECKPOINT"
	payloadVar    = "GYRE_PAYLOAD"
	hostVar       = "GYRE_HOST"

	defaultGrace, maxGrace = 3 * time.Second, 5 * time.Minute
)

// notInherited lists the variables of the node's own environment that would be wrong for a command.
var notInherited = []string{
	protocol.FilesVar, protocol.WorkingDirVar, checkpointVar, auth.FileVar, "RANK", "WORLD_SIZE", "SLURM_PROCID",
	"TF_CONFIG", payloadVar, python.BinaryVar,
	"RAY_API_SERVER_ADDRESS", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "TORCHELASTIC_USE_AGENT_STORE",
	"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PET_NNODES", "PET_NODE_RANK", "PET_NPROC_PER_NODE", "PET_MASTER_ADDR",
	"PET_MASTER_PORT",
}

func activateVenv(env workerenv.Vars, dir string) {
	env.Prepend("PATH", filepath.Join(dir, "bin"))
	env["VIRTUAL_ENV"] = dir
	env["PYTHON_EXEC"] = filepath.Join(dir, "bin", "python") // for torchrun, which runs on the Python that installed it
}

// stopPolicy returns the signal that stops a command, and the grace period before SIGKILL.
func stopPolicy(env workerenv.Vars) (syscall.Signal, time.Duration, error) {
	const signalVar, graceVar = "RAY_JOB_STOP_SIGNAL", "RAY_JOB_STOP_WAIT_TIME_S"
	signal, known := map[string]syscall.Signal{
		"": syscall.SIGTERM, "SIGTERM": syscall.SIGTERM, "SIGINT": syscall.SIGINT,
	}[env[signalVar]]
	seconds, err := strconv.ParseFloat(env[graceVar], 64)
	switch {
	case !known:
		return 0, 0, fmt.Errorf("%s is %q; it must be SIGTERM or SIGINT", signalVar, env[signalVar])
	case env[graceVar] == "":
		return signal, defaultGrace, nil
	case err != nil || !(seconds >= 0 && seconds <= maxGrace.Seconds()):
		return 0, 0, fmt.Errorf("%s is %q; it must be from 0 to %v seconds", graceVar, env[graceVar],
			maxGrace.Seconds())
	}
	return signal, time.Duration(seconds * float64(time.Second)), nil
}

// argv returns the command line of this rank.
func (e *execution) argv() []string {
	replicas := e.command.GetReplicas()
	if len(replicas) == 0 {
		return []string{"/bin/sh", "-c", e.command.GetEntrypoint()}
	}
	// TorchX's dist.ddp uses one default port for every job, so two jobs on a node would join each other's rendezvous.
	const rendezvous = "${TORCHX_RANK0_HOST:=localhost}:"
	argv := slices.Clone(replicas[e.begin.GetRank()].GetArgv())
	for i, arg := range argv {
		argv[i] = strings.ReplaceAll(arg, rendezvous+"29500 ", rendezvous+network.Port(e.begin.GetPeers()[0])+" ")
	}
	return argv
}

// environment returns the command's variables, and creates the files that they name.
func (e *execution) environment() (workerenv.Vars, error) {
	env := workerenv.Inherit()
	for _, name := range notInherited {
		delete(env, name)
	}
	env["PYTHONUNBUFFERED"] = "1"
	env.SetDefault("PATH", "/usr/local/bin:/usr/bin:/bin")
	env.SetDefault("OMP_NUM_THREADS", strconv.Itoa(int(e.begin.GetThreads())))
	e.describeJob(env)
	e.describeRank(env)
	if err := e.describeCluster(env); err != nil {
		return env, err
	}
	env.Prepend("PATH", e.ownDir.Join("bin"))
	env.Apply(e.command.GetEnvVars())
	if replicas := e.command.GetReplicas(); len(replicas) > 0 {
		maps.Copy(env, replicas[e.begin.GetRank()].GetEnv())
	}
	maps.Copy(env, e.boot.GetSecrets())
	if env[python.OptOutVar] != "0" {
		dir, err := python.Install(filepath.Dir(os.Getenv(protocol.FilesVar)))
		if err != nil {
			return env, err
		}
		env.Prepend("PYTHONPATH", dir)
	}
	if e.command.GetWorkingDir() != "" {
		env.Prepend("PYTHONPATH", e.workspace.WorkingDir())
	}
	for i, m := range slices.Backward(e.command.GetModules()) {
		if m.GetWheel() == "" {
			env.Prepend("PYTHONPATH", e.workspace.Module(i, m))
		}
	}
	if bin := e.ownDir.Join("bin"); !slices.Contains(filepath.SplitList(env["PATH"]), bin) {
		// the job's own PATH comes first, as on Ray
		env["PATH"] = strings.TrimPrefix(env["PATH"]+string(os.PathListSeparator)+bin, string(os.PathListSeparator))
	}
	return env, nil
}

func (e *execution) describeJob(env workerenv.Vars) {
	id := e.begin.GetJob().GetId()
	env[protocol.JobVar], env[reportVar] = id, e.reportPath()
	if dir := e.workspace.WorkingDir(); e.command.GetWorkingDir() != "" {
		env[protocol.WorkingDirVar], env[venv.DirVar], env["PWD"] = dir, dir, dir
	}
	if e.command.GetAttended() {
		env[payloadVar] = filestore.Store(os.Getenv(protocol.FilesVar)).Path(e.begin.GetJob().GetFiles()[0])
		env[hostVar] = e.boot.GetAdvertise()
	}
	config := struct {
		RuntimeEnv json.RawMessage   `json:"runtime_env"`
		Metadata   map[string]string `json:"metadata"`
	}{json.RawMessage(e.command.GetRuntimeEnv()), map[string]string{"job_submission_id": id, "job_name": id}}
	maps.Copy(config.Metadata, e.command.GetMetadata())
	if encoded, err := json.Marshal(config); err == nil && len(encoded) <= protocol.MaxTextBytes {
		env["RAY_JOB_CONFIG_JSON_ENV_VAR"] = string(encoded)
	}
}

// describeCluster lets the command act as a client of the head. The token is in a file, so that printing the
// environment does not put it in the log.
func (e *execution) describeCluster(env workerenv.Vars) error {
	seat := e.begin.GetSeat()
	url := protocol.URL(e.boot.GetControlAddress(), seat.GetHttps())
	env[protocol.AddressVar], env["RAY_ADDRESS"] = url, url
	if seat.GetHttps() { // Ray's clients would need the head's certificate, and TorchX speaks no TLS
		if e.relay == "" {
			var err error
			if e.relay, err = network.Relay(e.boot.GetControlAddress(), auth.RelayConfig(seat.GetToken())); err != nil {
				return err
			}
		}
		env["RAY_ADDRESS"] = protocol.URL(e.relay, false)
	}
	self, err := os.Executable()
	if runtime.GOOS == "linux" { // this path works even if the binary has been replaced
		self, err = fmt.Sprintf("/proc/%d/exe", os.Getpid()), nil
	}
	if workerenv.RemoveAll(string(e.ownDir)); err == nil {
		err = os.MkdirAll(e.ownDir.Join("bin"), 0o700)
	}
	if err == nil {
		err = os.Symlink(self, e.ownDir.Join("bin/gyre"))
	}
	if file := e.ownDir.Join(auth.FileName); err == nil && seat.GetToken() != auth.Public {
		env[auth.FileVar], env["RAY_AUTH_MODE"], env["RAY_AUTH_TOKEN_PATH"] = file, "token", file
		err = os.WriteFile(file, []byte(seat.GetToken()), 0o600)
	}
	return err
}

func (e *execution) describeRank(env workerenv.Vars) {
	seat, rank, peers := e.begin.GetSeat(), e.begin.GetRank(), e.begin.GetPeers()
	if e.command.GetAsksResources() {
		env[gpus.VisibleVar] = workerenv.VisibleGPUs(env[gpus.VisibleVar], seat.GetGpus())
	}
	host, port, _ := net.SplitHostPort(peers[0])
	if rules.IsGroup(e.command) {
		// By default Gloo listens on the address of the host name, which is often loopback.
		env.SetDefault("GLOO_SOCKET_IFNAME", network.Interface(e.boot.GetAdvertise()))
	}
	if len(e.command.GetReplicas()) > 0 {
		if env["TORCHX_RANK0_HOST"] = host; rank == 0 {
			env["TORCHX_RANK0_HOST"] = "localhost"
		}
	}
	if !e.command.GetRanks() {
		return
	}
	size := int32(len(peers))
	for name, number := range map[string]int32{
		"RANK": rank, "WORLD_SIZE": size, "ROLE_RANK": rank, "ROLE_WORLD_SIZE": size,
		"LOCAL_RANK": seat.GetLocalRank(), "LOCAL_WORLD_SIZE": seat.GetLocalSize(),
		"GROUP_RANK": seat.GetNodeRank(), "NODE_RANK": seat.GetNodeRank(), "GROUP_WORLD_SIZE": seat.GetNodeCount(),
		"TORCHELASTIC_RESTART_COUNT": int32(e.generation - 1),
		"TORCHELASTIC_MAX_RESTARTS":  e.begin.GetJob().GetMaxRestarts(),
	} {
		env[name] = strconv.Itoa(int(number))
	}
	env["MASTER_ADDR"], env["MASTER_PORT"], env["ROLE_NAME"], env["TORCHELASTIC_RUN_ID"] = host, port, "default",
		e.begin.GetJob().GetId()
	if e.command.GetTfConfig() {
		workers, _ := json.Marshal(peers)
		env["TF_CONFIG"] = fmt.Sprintf(`{"cluster":{"worker":%s},"task":{"type":"worker","index":%d}}`, workers, rank)
	}
}
