package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/internal/sys/atomicfile"
)

const (
	storeFile, keyFile = "secrets.json", "secrets.key"
	format             = 1
	keyBytes           = 32
)

var (
	// ErrUnknown matches the error for a secret that its tenant does not have.
	ErrUnknown = errors.New("there is no secret")

	errNoFolder = fault.Inputf("secrets need a standing head, which `gyre start --head` starts")
)

// stored is the content of storeFile.
type stored struct {
	Format  int                          `json:"format"`
	Tenants map[string]map[string]record `json:"tenants"` // by tenant, and then by name
}

type record struct {
	UpdatedMs int64 `json:"updated_ms"`
	// Sealed is the nonce, ciphertext and tag of AES-256-GCM. The tenant and the name are its additional data, so a
	// value that is moved to another record does not open.
	Sealed []byte `json:"sealed"`
}

func additionalData(tenant, name string) []byte { return []byte(tenant + "\x00" + name) }

// A Store keeps secrets in a head's state folder. It is safe for concurrent use, and a read never waits for the disk.
type Store struct {
	dir     string
	writing sync.Mutex
	current atomic.Pointer[snapshot]
}

// A snapshot is never modified.
type snapshot struct {
	stored
	key cipher.AEAD // nil until the first secret is set
}

// Open reads the secrets in a folder that the caller has locked. For "" it returns a store that refuses all secrets.
func Open(dir string) (*Store, error) {
	s, first := &Store{dir: dir}, &snapshot{stored: stored{Format: format}}
	if s.current.Store(first); dir == "" {
		return s, nil
	}
	path := filepath.Join(dir, storeFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err == nil {
		err = json.Unmarshal(text, &first.stored)
	}
	if first.Format > format {
		return nil, fault.Inputf("%s was written by a newer Gyre, in format %d; this one reads format %d", path,
			first.Format, format)
	} else if err == nil {
		first.key, err = readKey(filepath.Join(dir, keyFile))
	}
	for tenant, records := range first.Tenants {
		if err == nil {
			_, err = s.Values(tenant, slices.Collect(maps.Keys(records)))
		}
	}
	if err != nil {
		return nil, fault.Inputf("the head cannot read its secrets: %w; restore %s and %s from one backup, "+
			"or move both away and set the secrets again", err, path, keyFile)
	}
	return s, nil
}

func readKey(path string) (cipher.AEAD, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	key, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(key) != keyBytes {
		return nil, fmt.Errorf("%s does not hold %d hexadecimal digits", path, 2*keyBytes)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// ensureKey reads the key, which it makes if there is none. It does not replace a link whose target is missing.
func (s *Store) ensureKey() (cipher.AEAD, error) {
	path := filepath.Join(s.dir, keyFile)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		key := make([]byte, keyBytes)
		_, _ = rand.Read(key) // it never returns an error
		if err := s.write(keyFile, fmt.Appendf(nil, "%x\n", key)); err != nil {
			return nil, err
		}
	}
	return readKey(path)
}

func (s *Store) write(name string, content []byte) error {
	if err := atomicfile.Write(filepath.Join(s.dir, name), content, 0o600); err != nil {
		return err
	}
	return atomicfile.Sync(s.dir)
}

// Set adds or replaces a secret, and returns once that is durable.
func (s *Store) Set(tenant, name, value string) error {
	if err := errors.Join(CheckName(name), CheckValue(value)); err != nil {
		return err
	}
	return s.change(tenant, func(next *snapshot, records map[string]record) (err error) {
		if _, exists := records[name]; !exists && len(records) >= MaxPerTenant {
			return fault.Inputf("there are %d secrets %s, which is the limit", MaxPerTenant, whose(tenant))
		}
		if next.key == nil {
			if next.key, err = s.ensureKey(); err != nil {
				return err
			}
		}
		sealed := next.key.Seal(nil, nil, []byte(value), additionalData(tenant, name))
		records[name] = record{UpdatedMs: time.Now().UnixMilli(), Sealed: sealed}
		return nil
	})
}

// Delete removes a secret, and returns once that is durable.
func (s *Store) Delete(tenant, name string) error {
	return s.change(tenant, func(next *snapshot, records map[string]record) error {
		if _, exists := records[name]; !exists {
			return next.unknown(tenant, name)
		}
		delete(records, name)
		return nil
	})
}

// change edits a copy of a tenant's records, and makes it current once it is stored.
func (s *Store) change(tenant string, edit func(next *snapshot, records map[string]record) error) error {
	if s.dir == "" {
		return errNoFolder
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	next, records, tenants := *s.current.Load(), map[string]record{}, map[string]map[string]record{}
	maps.Copy(records, next.Tenants[tenant])
	if err := edit(&next, records); err != nil {
		return err
	}
	maps.Copy(tenants, next.Tenants)
	if next.Tenants, tenants[tenant] = tenants, records; len(records) == 0 {
		delete(tenants, tenant)
	}
	text, err := json.Marshal(next.stored)
	if err == nil {
		err = s.write(storeFile, append(text, '\n'))
	}
	if err == nil {
		s.current.Store(&next)
	}
	return err
}

// Values decrypts some of a tenant's secrets, and returns them by name.
func (s *Store) Values(tenant string, names []string) (map[string]string, error) {
	now, values := s.current.Load(), map[string]string{}
	for _, name := range names {
		r, exists := now.Tenants[tenant][name]
		if s.dir == "" {
			return nil, errNoFolder
		} else if !exists {
			return nil, now.unknown(tenant, name)
		}
		value, err := now.key.Open(nil, nil, r.Sealed, additionalData(tenant, name))
		if err != nil {
			return nil, fmt.Errorf("the key does not open the secret %s %s", name, whose(tenant))
		}
		values[name] = string(value)
	}
	return values, nil
}

func (s *snapshot) unknown(tenant, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	return fault.Inputf("%w %s %s%s", ErrUnknown, name, whose(tenant),
		suggest.Hint(name, slices.Sorted(maps.Keys(s.Tenants[tenant]))))
}

func whose(tenant string) string {
	if tenant == "" {
		return "for jobs with no tenant"
	}
	return "for tenant " + tenant
}

// An Info is all that a caller may learn of a secret.
type Info struct {
	Tenant, Name string
	UpdatedMs    int64
}

// List describes all secrets, in the order of their tenants and names.
func (s *Store) List() (all []Info) {
	tenants := s.current.Load().Tenants
	for _, tenant := range slices.Sorted(maps.Keys(tenants)) {
		for _, name := range slices.Sorted(maps.Keys(tenants[tenant])) {
			all = append(all, Info{tenant, name, tenants[tenant][name].UpdatedMs})
		}
	}
	return all
}
