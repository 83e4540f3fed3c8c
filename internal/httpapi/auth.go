package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/internal/observe/dashboard"
	"github.com/gyre/gyre/internal/sys/network"
)

// maxRequests limits the requests in flight.
const maxRequests = 4096

// authenticate returns the tenant of a request's token, or the reason for rejecting the request.
func (s *server) authenticate(r *http.Request) (tenant string, err error) {
	if tenant, proved := s.Keys.Holder(r.TLS); proved { // in the TLS handshake, which no browser can do
		return tenant, s.checkLoad()
	}
	if err := checkBrowser(r); err != nil {
		return "", err
	}
	if s.Token == auth.Public {
		// Defend against DNS rebinding, in which another site's name resolves to this machine.
		if host := (&url.URL{Host: r.Host}).Hostname(); host != "" && !network.IsLoopback(strings.ToLower(host)) &&
			!network.IsAny(host) {
			return "", route.Errorf(http.StatusForbidden,
				"a head with --no-auth answers only as localhost or at a loopback address, not as %q", host)
		}
		return "", s.checkLoad()
	}
	tokens := tokensOf(r)
	for _, token := range tokens {
		if tenant, ok := s.Keys.Find(token); ok {
			return tenant, s.checkLoad()
		}
	}
	if len(tokens) == 0 {
		return "", route.Errorf(http.StatusUnauthorized,
			"Unauthorized: Missing authentication token. For Ray's clients, set RAY_AUTH_MODE=token, "+
				"and RAY_AUTH_TOKEN_PATH to a copy of the head's token file; others send Authorization: Bearer TOKEN")
	}
	return "", route.Errorf(http.StatusForbidden, "Forbidden: Invalid authentication token")
}

func (s *server) checkLoad() error {
	if s.requests.Load() > maxRequests {
		return route.Errorf(http.StatusTooManyRequests, "the head is serving %d requests, which is its limit",
			maxRequests)
	}
	return nil
}

func (s *server) reloadTokens(c route.Call) error {
	if c.Tenant != "" {
		return route.Errorf(http.StatusForbidden, "that takes the cluster's token, and this is tenant %s's", c.Tenant)
	} else if err := s.ReloadTokens(); err != nil {
		return err
	}
	return route.Reply(c, struct{}{})
}

// tokensOf returns every token in a request, because one of them may be meant for a proxy.
func tokensOf(r *http.Request) (tokens []string) {
	for _, name := range []string{"Authorization", "X-Ray-Authorization"} {
		if value := r.Header.Get(name); value != "" {
			scheme, token, _ := strings.Cut(value, " ")
			if !strings.EqualFold(scheme, "Bearer") {
				token = ""
			}
			tokens = append(tokens, strings.TrimSpace(token))
		}
	}
	if cookie, err := r.Cookie("ray-authentication-token"); err == nil {
		tokens = append(tokens, cookie.Value)
	}
	return tokens
}

// checkBrowser defends against CSRF. A browser may write only through the dashboard, and may read only from the same
// origin.
func checkBrowser(r *http.Request) error {
	browser := strings.HasPrefix(r.UserAgent(), "Mozilla")
	for name := range r.Header {
		browser = browser || name == "Origin" || name == "Referer" || strings.HasPrefix(name, "Sec-Fetch-") ||
			strings.HasPrefix(name, "Access-Control-Request-")
	}
	foreign := func(header string) bool {
		from, err := url.Parse(r.Header.Get(header))
		return r.Header.Get(header) != "" && (err != nil || !strings.EqualFold(from.Host, r.Host))
	}
	switch site := cmp.Or(r.Header.Get("Sec-Fetch-Site"), "none"); {
	case browser && r.Method != http.MethodGet && r.Method != http.MethodHead && !dashboard.IsOwn(r):
		return route.Errorf(http.StatusMethodNotAllowed, "Method Not Allowed for browser traffic")
	case foreign("Origin") || foreign("Referer") || site != "none" && site != "same-origin":
		return route.Errorf(http.StatusForbidden, "a request from another site's page is refused")
	}
	return nil
}
