package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/gyre/gyre/internal/storage"
)

const (
	leaseFile     = ".gyre-lock"
	maxLeaseBytes = 1 << 10
	maxRereads    = 5

	renewEvery = 5 * time.Second
	lapseAfter = 20 * time.Second // of watching a lease that does not change, so no two clocks are compared
	pollEvery  = time.Second
)

var (
	errLeaseLost = errors.New("another run has taken the folder over, or its " + leaseFile + " was deleted; this run can save no more")
	leaseOwner   = regexp.MustCompile(`^[A-Z2-7]+`)
)

// A lease is the lock on a folder in a bucket: an object that names its owner, who keeps rewriting
// it. An owner that was only cut off can lose it, and so checks it before each change.
type lease struct {
	url, owner string
	// witness is a local file that the owner keeps locked, by which a run on the same machine sees at
	// once whether it is alive. It may be nil.
	witness *os.File

	stop     chan struct{}
	cancel   context.CancelFunc
	renewing sync.WaitGroup
	renewals int
}

func witnessPath(owner string) string { return filepath.Join(os.TempDir(), "gyre-lock-"+owner) }

// acquire takes the lease of the folder at a URL, and renews it until it is released.
func acquire(ctx context.Context, dir string, notify func(string)) (*lease, error) {
	l := &lease{url: storage.Join(dir, leaseFile), owner: rand.Text(), stop: make(chan struct{})}
	if l.witness, _ = os.Create(witnessPath(l.owner)); l.witness != nil && tryLock(l.witness) != nil {
		l.dropWitness()
	}
	if err := l.take(ctx, notify); err != nil {
		l.dropWitness()
		if errors.Is(err, fs.ErrExist) || errors.Is(err, storage.ErrChanged) {
			return nil, errInUse(dir)
		}
		return nil, unwritable(dir, err)
	}
	ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.renewing.Go(func() { l.keep(ctx) })
	return l, nil
}

// take writes the lease once it is free. If its owner is alive, the error matches fs.ErrExist.
func (l *lease) take(ctx context.Context, notify func(string)) error {
	var first string
	for waited := time.Duration(0); ; waited += pollEvery {
		seen, err := readFile(ctx, l.url, maxLeaseBytes)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return storage.PutNew(ctx, l.url, l.content())
		case err != nil:
			return err
		case waited > 0 && string(seen) != first:
			return fs.ErrExist
		}
		alive, known := askWitness(string(leaseOwner.Find(seen)))
		switch {
		case alive:
			return fs.ErrExist
		case known || waited >= lapseAfter:
			return storage.Put(ctx, l.url, l.content())
		case waited == 0 && notify != nil:
			notify(fmt.Sprintf("another run has locked the folder; waiting up to %v to see whether it is still alive", lapseAfter))
		}
		first = string(seen)
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// askWitness reports whether an owner is alive, which is known only on its own machine.
func askWitness(owner string) (alive, known bool) {
	f, err := os.Open(witnessPath(owner))
	if err != nil {
		return false, false
	}
	defer func() { _ = f.Close() }()
	if err = tryLock(f); err == nil {
		_ = os.Remove(f.Name())
	}
	alive = errors.Is(err, syscall.EWOULDBLOCK)
	return alive, alive || err == nil
}

func (l *lease) dropWitness() {
	if l.witness != nil {
		_ = os.Remove(l.witness.Name())
		_ = release(l.witness)
		l.witness = nil
	}
}

func (l *lease) content() []byte { return fmt.Appendf(nil, "%s %d\n", l.owner, l.renewals) }

// keep renews the lease until it is released or lost. It outlasts an outage, which a save reports.
func (l *lease) keep(ctx context.Context) {
	for err := error(nil); !errors.Is(err, errLeaseLost); {
		select {
		case <-time.After(renewEvery):
			err = l.renew(ctx)
		case <-l.stop:
			return
		}
	}
}

func (l *lease) renew(ctx context.Context) error {
	// A write that came long after its check could overwrite the lease of a successor.
	ctx, cancel := context.WithTimeout(ctx, lapseAfter/2)
	defer cancel()
	if err := l.check(ctx); err != nil {
		return err
	}
	l.renewals++
	return storage.Put(ctx, l.url, l.content())
}

// check returns nil if the lease is still this owner's.
func (l *lease) check(ctx context.Context) error {
	seen, err := readFile(ctx, l.url, maxLeaseBytes)
	for tries := 1; errors.Is(err, storage.ErrChanged) && tries < maxRereads; tries++ { // a renewal came between
		seen, err = readFile(ctx, l.url, maxLeaseBytes)
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && string(leaseOwner.Find(seen)) != l.owner {
		return errLeaseLost
	}
	return err
}

func (l *lease) release(ctx context.Context) error {
	// A renewal gets the time to finish, or it might arrive after the deletion.
	close(l.stop)
	defer l.cancel()
	defer context.AfterFunc(ctx, l.cancel)()
	l.renewing.Wait()

	err := l.check(ctx)
	if err == nil {
		err = storage.Delete(ctx, l.url)
	}
	if err != nil && !errors.Is(err, errLeaseLost) && l.witness != nil {
		return errors.Join(err, release(l.witness)) // it stays, to tell the next run here that this one has ended
	}
	l.dropWitness()
	return err
}
