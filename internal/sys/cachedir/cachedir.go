// Package cachedir finds where Gyre keeps what it can compute again.
package cachedir

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Var names a folder for all kinds of entry.
const Var = "GYRE_CACHE"

// Make returns the folder for one kind of entry, which it makes if it must. The temporary folder comes last, since that
// is often in memory.
func Make(kind string) (string, error) {
	if dir := os.Getenv(Var); dir != "" {
		return dir, os.MkdirAll(dir, 0o700)
	}
	if dir, err := os.UserCacheDir(); err == nil {
		if dir = filepath.Join(dir, "gyre", kind); os.MkdirAll(dir, 0o700) == nil &&
			unix.Access(dir, unix.W_OK) == nil {
			return dir, nil
		}
	}
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("gyre-%s-%d", kind, os.Getuid()))
	_ = os.Mkdir(dir, 0o700)
	var info unix.Stat_t
	if err := unix.Lstat(dir, &info); err != nil || int(info.Uid) != os.Getuid() ||
		info.Mode&unix.S_IFMT != unix.S_IFDIR {
		return "", fmt.Errorf("%s is not a folder of this user's", dir)
	}
	return dir, nil
}
