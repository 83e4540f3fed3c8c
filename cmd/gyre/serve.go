package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/internal/base/yamlfile"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/serve"
)

// drainLimit is how long requests in flight get to finish at shutdown.
const drainLimit = 30 * time.Second

const defaultServePort = 8000

// modelFlags say what to serve, here or on a cluster.
type modelFlags struct {
	file, name, resources string
	which                 *checkpointFlags
	maxQueued             int
}

func addModelFlags(command *cobra.Command, resourcesUsage string) *modelFlags {
	m, f := new(modelFlags), command.Flags()
	f.SortFlags = false
	f.StringVarP(&m.file, "file", "f", "",
		"a YAML or JSON `file` of a deployment, such as a pipeline; flags override it")
	f.StringVar(&m.name, "name", "", "the model's `name` in routes (default: DIR's)")
	m.which = addCheckpointFlags(f)
	f.StringVar(&m.resources, "resources", "", resourcesUsage)
	f.IntVar(&m.maxQueued, "max-queued", 0, "`requests` that may wait; more get 503 (default 1024)")
	return m
}

var (
	notInNames = regexp.MustCompile(`^[\W_]+|[^\w.-]+`)
	insideARun = regexp.MustCompile(`(/(best|latest|step-\d+|trial-[\d.]+))*/*$`)
)

// nameAfter names a model for its file, run or search, so that a later checkpoint of the same is a new version.
func nameAfter(path string) string {
	base := filepath.Base(insideARun.ReplaceAllString(storage.Bare(path), ""))
	if base = strings.TrimSuffix(base, filepath.Ext(base)); hf.IsHub(path) {
		unpinned, _, _ := strings.Cut(path, "@")
		base = filepath.Base(unpinned)
	}
	return cmp.Or(fmt.Sprintf("%.63s", notInNames.ReplaceAllString(base, "")), "model")
}

// deployment takes DIR, if it was given.
func (m *modelFlags) deployment(ctx context.Context, args []string) (d serve.Deployment, err error) {
	if m.file != "" {
		text, err := yamlfile.Read(m.file)
		if err != nil {
			return d, err
		} else if err := yamlfile.Decode(text, &d); err != nil {
			return d, fault.Inputf("%s: %w", m.file, err)
		}
	} else if len(args) == 0 {
		return d, fault.Inputf("name a run's folder or a checkpoint, or a deployment's file with -f")
	}
	if len(args) > 0 {
		d.ModelPath = args[0]
	}
	d.Name, d.MaxQueued = cmp.Or(m.name, d.Name, nameAfter(cmp.Or(d.ModelPath, m.file))),
		cmp.Or(m.maxQueued, d.MaxQueued)
	if (m.which.best || m.which.latest) && d.ModelPath == "" {
		return d, fault.Inputf("--best and --latest are for one model; in a pipeline, name each checkpoint")
	}
	if m.which.latest && !m.which.best && strings.HasPrefix(d.ModelPath, "job://") {
		d.ModelPath = strings.TrimSuffix(d.ModelPath, "/latest") + "/latest"
	} else {
		d.ModelPath, err = m.which.find(ctx, d.ModelPath)
	}
	if m.resources != "" && err == nil {
		d.Resources, err = resource.Parse(m.resources)
	}
	return d, err
}

type serveFlags struct {
	tlsFlags
	host, tokenFile string
	port            uint16
	noAuth          bool
}

func serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve DIR",
		Short: "Answer requests for predictions over HTTP, here or on a cluster",
		Long: "Serve a model from this process, at POST /predict, by the Open Inference Protocol and, " +
			"for a language model, by OpenAI's API.\n" +
			"The commands below replace its model, or serve one on a cluster.\n" +
			whichModel + whichCheckpoint,
		Example: "  gyre serve runs/digits --port 8000\n  gyre serve deploy runs/digits --replicas 1:4",
	}
	command.AddCommand(swapCommand(), deployCommand(), rollbackCommand(), scaleCommand(), deploymentStatusCommand(),
		listDeploymentsCommand(), deleteDeploymentCommand())
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("expected DIR alone, or a command%s",
				suggest.Hint(args[0], []string{"swap", "deploy", "rollback", "scale", "status", "list", "delete"}))
		}
		return nil
	}
	model, f := addModelFlags(command, "GPU=1, as a `list`, to compute on the first GPU"), command.Flags()
	var flags serveFlags
	f.StringVar(&flags.host, "host", network.Loopback, "the `address` to listen on; 0.0.0.0 for all")
	f.Uint16Var(&flags.port, "port", defaultServePort, "the `port` to listen on; 0 for a free one")
	f.BoolVar(&flags.noAuth, "no-auth", false, "ask for no token; only on loopback")
	f.StringVar(&flags.tokenFile, "token-file", "",
		"the `file` that holds the token that callers must send (default: "+
			"GYRE_TOKEN, GYRE_TOKEN_FILE, then ~/.gyre/token)")
	flags.add(f)
	return interruptible(command, func(ctx context.Context, args []string) error {
		d, err := model.deployment(ctx, args)
		if err != nil {
			return err
		}
		return flags.run(ctx, d)
	})
}

func (s serveFlags) run(ctx context.Context, d serve.Deployment) (err error) {
	whose := "the deployment's predict_key"
	switch {
	case s.noAuth && !network.IsLoopback(s.host):
		return fault.Inputf("--no-auth is only for loopback: on %s, anyone could use the model", s.host)
	case s.noAuth:
		d.PredictKey = ""
	case d.PredictKey == "" || s.tokenFile != "":
		if d.PredictKey, err = auth.Own(s.tokenFile); err != nil {
			return err
		} else if whose = "what is in " + cmp.Or(s.tokenFile, os.Getenv(auth.FileVar),
			"~/.gyre/token"); s.tokenFile == "" && os.Getenv(auth.TokenVar) != "" {
			whose = "$" + auth.TokenVar
		}
	}
	web, err := s.web(s.host, "")
	if err != nil {
		return err
	}
	handler, err := serve.Open(ctx, d)
	if err != nil {
		return err
	}
	defer handler.Close()
	server := &http.Server{
		Handler: overTLS(web, handler), ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute,
		IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	if s.noAuth {
		server.Handler = onlyAsLocalhost(server.Handler)
	}
	listener, err := network.Listen(net.JoinHostPort(s.host, strconv.Itoa(int(s.port))))
	if err != nil {
		return fault.Inputf("%w; choose another --port or --host", err)
	}
	if web.Certificate != nil || web.Authority != nil {
		var wait func()
		listening, stop := context.WithCancel(ctx)
		_, listener, wait = network.Split(listening, listener, func(*tls.ClientHelloInfo) bool {
			return false
		}, web.TLS(s.host))
		defer wait()
		defer stop()
	}
	if stop, err := startControl(handler, network.Port(listener.Addr().String())); err != nil {
		fmt.Fprintln(os.Stderr, printable("gyre serve swap will not reach this server: "+err.Error()))
	} else {
		defer stop()
	}
	address := protocol.URL(net.JoinHostPort(s.host, network.Port(listener.Addr().String())), web.HTTPS())
	text := fmt.Sprintf("%s is ready at %s/predict, and at /v2/models/%[1]s\n", d.Name, address)
	if handler.SpeaksOpenAI() {
		text += "  OpenAI's clients take the base URL " + address + "/v1\n"
	} else {
		text += `  POST {"instances":[{"column":value}]}; GET /v2/models/` + d.Name + " lists the columns\n"
	}
	if !s.noAuth {
		text += "  send the header Authorization: Bearer TOKEN, where TOKEN is " + whose + "\n"
	}
	if web.Authority != nil {
		text += "  callers on other machines need HTTPS, and a copy of its authority, as in: curl --cacert " +
			shellWord(web.Authority.File) + "\n"
	}
	fmt.Fprint(os.Stderr, printable(text))

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainLimit)
	defer cancel()
	if err := server.Shutdown(draining); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("some requests had not ended after %v", drainLimit)
	}
	return nil
}

var healthPath = regexp.MustCompile(`^/v2(/health/(live|ready))?/?$`)

// overTLS refuses plain HTTP wherever web does, except for health probes.
func overTLS(web auth.Web, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isProbe := (r.Method == http.MethodGet || r.Method == http.MethodHead) && healthPath.MatchString(r.URL.Path)
		if isProbe || !web.Refuses(w, r) {
			next.ServeHTTP(w, r)
		}
	})
}

// onlyAsLocalhost rejects cross-origin requests, and defends against DNS rebinding.
func onlyAsLocalhost(next http.Handler) http.Handler {
	guard := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := (&url.URL{Host: r.Host}).Hostname(); host != "" && !network.IsLoopback(strings.ToLower(host)) ||
			guard.Check(r) != nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprintln(w,
				`{"error":"with --no-auth this answers only as localhost, and no other site's page"}`)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
