package httpapi

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"strings"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/observe/leaderboard"
	"github.com/gyre/gyre/internal/observe/runlog"
	"github.com/gyre/gyre/proto"
)

// secretName matches the environment variables whose values the dashboard hides.
var secretName = regexp.MustCompile(`(?i)token|secret|key|passw|credential|auth`)

// settingsOf returns the settings that the dashboard shows: a declared job's, or a script's command and environment.
func settingsOf(spec *proto.JobSpec) map[string]string {
	command := spec.GetCommand()
	if command == nil {
		return leaderboard.Unfold(spec.GetParams(), spec.GetParams()[leaderboard.LabelKey])
	}
	all := map[string]string{
		"command": cmp.Or(spec.GetTitle(), command.GetEntrypoint()), "num_workers": fmt.Sprint(spec.GetWorkers()),
		"parent":             spec.GetParent().GetJob(),
		"working_dir_sha256": command.GetWorkingDir(), "pip": strings.Join(command.GetPip().GetPackages(), " "),
	}
	for _, replica := range command.GetReplicas() {
		all["command."+replica.GetRole()] = strings.Join(replica.GetArgv(), " ")
	}
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	for name, amount := range spec.GetResources() {
		all["resources."+name] = fmt.Sprint(amount)
	}
	for name, value := range command.GetEnvVars() {
		if all["env."+name] = value; secretName.MatchString(name) {
			all["env."+name] = coordinator.HiddenValue
		}
	}
	for key, value := range command.GetMetadata() {
		if key != leaderboard.LabelKey {
			all["metadata."+key] = value
		}
	}
	for key, value := range all {
		if len(value) > runlog.MaxParamBytes { // the checksum shows a difference in the rest
			all[key] = fmt.Sprintf("%s… (CRC-32 %08x)", strings.ToValidUTF8(value[:runlog.MaxParamBytes], ""),
				crc32.ChecksumIEEE([]byte(value)))
		}
	}
	return leaderboard.Unfold(all, command.GetMetadata()[leaderboard.LabelKey])
}
