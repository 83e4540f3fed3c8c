package gpu

import (
	"cmp"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ops"
)

// stagedBytes is how many go through pinned memory at a time.
const stagedBytes = 16 << 20

// mirrors are the buffers that both the host and the GPU have. At most one side is ahead.
type mirrors struct {
	pairs                  []pair
	hostAhead, deviceAhead bool
	staging                cuda.Pinned[byte]
	lost                   error // why the host's will stay behind
}

type pair struct {
	host   []float32
	device cuda.Floats
}

func (c *mirrors) close() {
	for _, p := range c.pairs {
		p.device.Free()
	}
	c.pairs = nil
	c.staging.Free()
}

// mirror gives the GPU a copy of a buffer.
func (b *Backend) mirror(host []float32) (cuda.Floats, error) {
	device, err := cuda.Allocate[float32](len(host), forModel)
	if err != nil {
		return device, err
	}
	b.pairs = append(b.pairs, pair{host, device})
	return device, b.upload(device, host)
}

func bytesOf(values []float32) []byte { return ops.Tensors(values)[0].Bytes() }

// upload and download use the side stream, so the main one must have no work for that memory.
func (b *Backend) upload(dst cuda.Floats, src []float32) error {
	return b.uploadBytes(cuda.As[byte](dst), bytesOf(src))
}

func (b *Backend) uploadBytes(dst cuda.Span[byte], src []byte) error {
	err := growPinned(&b.staging, min(len(src), stagedBytes))
	for lo := 0; lo < len(src) && err == nil; lo += stagedBytes {
		cuda.Upload(b.side, dst.From(lo), b.staging[:copy(b.staging, src[lo:])])
		err = b.side.Wait()
	}
	return err
}

func (b *Backend) download(values []float32, src cuda.Floats) error {
	_ = b.settle() // a broken group leaves this rank's own state whole
	dst := bytesOf(values)
	err := cmp.Or(b.main.Wait(), growPinned(&b.staging, min(len(dst), stagedBytes)))
	for lo := 0; lo < len(dst) && err == nil; lo += stagedBytes {
		cuda.Download(b.side, b.staging[:min(len(dst)-lo, stagedBytes)], cuda.As[byte](src).From(lo))
		if err = b.side.Wait(); err == nil {
			copy(dst[lo:], b.staging)
		}
	}
	return err
}

// Sync brings the host's copies up to date. With writable, they are taken to change before the GPU next needs them.
func (b *Backend) Sync(writable bool) error {
	if b.deviceAhead && !b.closed && b.lost == nil {
		b.lost = b.device.Do(func() (err error) {
			for _, p := range b.pairs {
				err = cmp.Or(err, b.download(p.host, p.device))
			}
			return err
		})
	}
	b.deviceAhead, b.hostAhead = false, b.hostAhead || writable
	return b.lost
}

func (b *Backend) refreshDevice() error {
	err := b.lost
	for i := 0; b.hostAhead && i < len(b.pairs) && err == nil; i++ {
		err = b.upload(b.pairs[i].device, b.pairs[i].host)
	}
	b.isRounded, b.hostAhead = b.isRounded && !b.hostAhead, b.hostAhead && err != nil
	return err
}
