package hub

import (
	"crypto/tls"
	"time"

	"github.com/gyre/gyre/internal/base/retry"
)

func (c *Client) RetryAtOnce()                { c.retries = retry.Every(time.Nanosecond) }
func (c *Client) SetFreeBytes(bytes int64)    { c.freeBytes = func(string) int64 { return bytes } }
func (c *Client) SetTLS(config *tls.Config)   { c.transport.TLSClientConfig = config }
func (c *Client) SetTimeouts(d time.Duration) { c.downloadTimeout, c.lockTimeout = d, d }
func (c *Client) Cache() string               { return c.cache }

func BlameCache(err error) error { return new(snapshot).blameCache(err) }
