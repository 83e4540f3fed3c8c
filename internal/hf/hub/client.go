package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/retry"
)

// ErrUnavailable means that the hub could not be reached, or kept failing.
var ErrUnavailable = errors.New("the hub is unavailable")

const (
	maxAttempts  = 5 // in a row that bring nothing new
	maxRedirects = 10
)

// A Client reads one hub through one cache. It is safe for concurrent use.
type Client struct {
	endpoint *url.URL
	token    string
	cache    string
	offline  bool
	// These are how long the hub may be silent, when asked about a model and for a file.
	askTimeout, downloadTimeout time.Duration
	lockTimeout                 time.Duration
	retries                     retry.Policy
	transport                   *http.Transport
	freeBytes                   func(dir string) int64
}

// FromEnv returns the client that huggingface_hub's environment variables describe.
func FromEnv() (*Client, error) {
	address := strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, fault.Inputf("HF_ENDPOINT must be a URL such as https://huggingface.co")
	}
	home := pathVariable("HF_HOME")
	if caches := cmp.Or(pathVariable("XDG_CACHE_HOME"), expand("~/.cache")); home == "" && caches != "" {
		home = filepath.Join(caches, "huggingface")
	}
	cache, tokenFile := pathVariable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), pathVariable("HF_TOKEN_PATH")
	if home != "" {
		cache, tokenFile = cmp.Or(cache, filepath.Join(home, "hub")), cmp.Or(tokenFile, filepath.Join(home, "token"))
	} else if cache == "" {
		return nil, fault.Inputf("there is no home folder for the cache of models; set HF_HOME")
	}
	c := &Client{
		endpoint: endpoint, token: strings.TrimSpace(variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")),
		offline:    isSet("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"),
		askTimeout: timeout("HF_HUB_ETAG_TIMEOUT"), downloadTimeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
		retries: retry.Policy{First: 500 * time.Millisecond, Max: 8 * time.Second, Jitter: 0.2}, freeBytes: freeBytes,
		lockTimeout: 10 * time.Minute,
		transport:   &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true},
	}
	if c.token == "" {
		saved, _ := os.ReadFile(tokenFile) // public models need none
		c.token = strings.TrimSpace(string(saved))
	}
	if strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fault.Inputf("the token in HF_TOKEN or %s has a space or another character that no token has",
			tokenFile)
	}
	c.cache, err = filepath.Abs(cache)
	return c, err
}

// Close ends the connections that the client keeps for reuse.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// variable returns the first of the variables that is set.
func variable(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, os.Getenv(name))
	}
	return value
}

func pathVariable(names ...string) string { return expand(os.ExpandEnv(variable(names...))) }

// expand replaces a leading ~. It returns "" if there is no home folder.
func expand(path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	} else if home, err := os.UserHomeDir(); err == nil {
		return home + path[1:]
	}
	return ""
}

func isSet(names ...string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(variable(names...)))
}

func timeout(name string) time.Duration {
	if seconds, _ := strconv.ParseFloat(os.Getenv(name), 64); seconds > 0 {
		return time.Duration(min(seconds, 3600) * float64(time.Second))
	}
	return 10 * time.Second
}

// authorizer adds the token to requests for the hub's own scheme, host and port. net/http would forward a header to
// subdomains and other ports.
type authorizer struct{ *Client }

func (a authorizer) RoundTrip(r *http.Request) (*http.Response, error) {
	if a.endpoint.Scheme == "https" && r.URL.Scheme != "https" {
		return nil, fault.Inputf("the hub sent the request on to %s without TLS, which is refused", r.URL.Host)
	} else if a.token != "" && a.isHub(r.URL) {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+a.token)
	}
	return a.transport.RoundTrip(r)
}

func (c *Client) isHub(u *url.URL) bool {
	return u.Scheme == c.endpoint.Scheme && strings.EqualFold(u.Host, c.endpoint.Host)
}

func limitRedirects(_ *http.Request, earlier []*http.Request) error {
	if len(earlier) > maxRedirects {
		return fault.Inputf("the hub redirected more than %d times; check HF_ENDPOINT", maxRedirects)
	}
	return nil
}

// get asks for an address from an offset on, and passes a successful response to read. It gives up when the server is
// silent for the timeout. Failures that another attempt may cure match ErrUnavailable.
func (c *Client) get(
	ctx context.Context, address string, offset int64, timeout time.Duration, read func(*http.Response) error,
) error {
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%s was silent for %v", c.endpoint.Host, timeout)) })
	defer watchdog.Stop()
	request, err := http.NewRequestWithContext(watched, http.MethodGet, address, nil)
	if err != nil {
		return fault.Inputf("the hub gave an address that is not a URL")
	}
	if request.Header.Set("User-Agent", "gyre"); offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	blame := func(err error) error {
		if inner, is := errors.AsType[*url.Error](err); is { // its address may hold a signature
			err = inner.Err
		}
		if ctx.Err() != nil || errors.Is(err, fault.ErrInput) {
			return cmp.Or(ctx.Err(), err)
		}
		return fmt.Errorf("%w: %s", ErrUnavailable, cmp.Or(context.Cause(watched), err).Error())
	}
	response, err := (&http.Client{Transport: authorizer{c}, CheckRedirect: limitRedirects}).Do(request)
	if err != nil {
		return blame(err)
	}
	body := response.Body
	defer func() { _ = body.Close() }()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		return c.refusal(response)
	}
	watchdog.Stop()
	response.Body = io.NopCloser(readerFunc(func(p []byte) (int, error) {
		watchdog.Reset(timeout)
		n, err := body.Read(p)
		if watchdog.Stop(); err != nil && !errors.Is(err, io.EOF) {
			err = blame(err)
		}
		return n, err
	}))
	return read(response)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// refusal words a response that is not a success.
func (c *Client) refusal(r *http.Response) error {
	status, code := r.StatusCode, r.Header.Get("X-Error-Code")
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests,
		status == http.StatusRequestTimeout, !c.isHub(r.Request.URL): // a signed address may have expired
		return fmt.Errorf("%w: %s answered HTTP %d", ErrUnavailable, r.Request.URL.Host, status)
	case code == "GatedRepo":
		return c.gated()
	case code == "RevisionNotFound":
		return errNoRevision
	case code == "EntryNotFound":
		return fault.Inputf("the hub lists this file, but does not have it")
	case status == http.StatusUnauthorized && c.token != "" && code != "RepoNotFound":
		return fault.Inputf("the hub refused the token; check HF_TOKEN, or log in again with hf auth login")
	case status != http.StatusUnauthorized && status != http.StatusForbidden && status != http.StatusNotFound:
		return fault.Inputf("%s refused the request (HTTP %d)", c.endpoint.Host, status)
	case c.token == "":
		return fault.Inputf("%s has no such model or revision, or it is private (HTTP %d); "+
			"check the name, or set HF_TOKEN", c.endpoint.Host, status)
	}
	return fault.Inputf("%s has no such model or revision, or the token may not read it (HTTP %d)", c.endpoint.Host,
		status)
}

func (c *Client) gated() error {
	if c.token == "" {
		return fault.Inputf("the model is gated; accept its terms on its page at %s, and set HF_TOKEN", c.endpoint.Host)
	}
	return fault.Inputf("the model is gated, and the token has no access to it; accept its terms on its page at %s",
		c.endpoint.Host)
}

var (
	errNoRevision = fault.Inputf("the model has no such branch, tag or commit")
	errOffline    = fault.Inputf("it is not in the cache, and HF_HUB_OFFLINE is set; unset that to download it")
)
