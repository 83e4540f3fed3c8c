package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/cluster/fleet"
	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/node"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/internal/httpapi"
	"github.com/gyre/gyre/internal/observe/dashboard"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/serve"
)

func (s *startFlags) runHead(leave context.Context, agent node.Config, ready *os.File) (err error) {
	cfg := head.Config{
		Host: s.host, Port: strconv.Itoa(s.port), Advertise: s.advertise, Dir: s.state, Files: agent.Files,
		Log: agent.Log, Routes: httpapi.With(serve.Mount),
	}
	if s.host == "" && s.advertise != "" && !network.IsLoopback(s.advertise) {
		return fault.Inputf("the head advertises %s, but listens only on loopback; give --host too", s.advertise)
	}
	var scaler *fleet.Scaler
	if s.provider != "" {
		cluster, err := fleet.Read(s.provider)
		if err != nil {
			return err
		} else if cluster.Provider == nil {
			return fault.Inputf("%s has no provider", s.provider)
		}
		scaler = fleet.NewScaler(cluster.Provider, s.state)
		cfg.Provider, cfg.AfterShutdown = cluster.Provider.Offer(), scaler.RemoveAll
	}
	tokenFile, err := s.headToken(&cfg)
	if err != nil {
		return err
	}
	if cfg.TenantsFile = s.tenants; s.tenants != "" {
		if cfg.Tenants, err = tenant.Read(s.tenants, cfg.Token); err != nil {
			return err
		}
	}
	web, err := s.web(s.host, s.state)
	if err != nil {
		return err
	}
	cfg.Certificate, cfg.Authority, cfg.PlainHTTP = web.Certificate, web.Authority, web.PlainHTTP
	h, err := head.Start(cfg)
	if err != nil {
		return err
	}
	defer client.Point(h.Local, tokenFile)()
	h.Go(func(ctx context.Context) error { return s.keepNode(ctx, h, h.Own(agent)) })
	if scaler != nil {
		h.Go(func(ctx context.Context) error { return scaler.Run(ctx, h) })
	}

	starting, cancel := context.WithTimeout(leave, joinLimit) // a node that an earlier head left may be frozen
	defer cancel()
	if _ = h.AwaitNode(starting, rules.HeadNode); h.Context().Err() == nil {
		printReady(h, agent, tokenFile)
		sayReady(ready)
	}
	select {
	case <-h.Context().Done():
	case <-leave.Done():
		if spared := h.Retire(h.Context()); spared > 0 { // the other nodes' workers go on too
			fmt.Fprintf(os.Stderr,
				"this machine still runs %s, for a head that is back within %v; to end that: %s stop --state %s\n",
				counted(int64(spared), "command"), s.headTimeout, invocation(), printable(shellWord(s.state)))
		}
	}
	return h.Close()
}

// headToken sets the head's token, and returns the file that holds it, if one does.
func (s *startFlags) headToken(cfg *head.Config) (file string, err error) {
	if s.noAuth {
		cfg.Token = auth.Public
		return "", nil
	}
	if cfg.Token, err = auth.Given(s.tokenFile); err != nil {
		return "", err
	}
	switch {
	case cfg.Token == "":
		cfg.Token, err = auth.Ensure(s.state)
		return filepath.Join(s.state, auth.FileName), err
	case s.tokenFile == "-" || s.tokenFile == "" && os.Getenv(auth.TokenVar) != "":
		return "", nil
	}
	return filepath.Abs(cmp.Or(s.tokenFile, os.Getenv(auth.FileVar)))
}

func printReady(h *head.Head, agent node.Config, tokenFile string) {
	text := fmt.Sprintf("the head is ready at %s, and offers %v\n", h.URL(), resource.Set(agent.Resources))
	if tokenFile != "" {
		text += fmt.Sprintf("  its token is in %s; other machines need a copy, as ~/.gyre/token or in --token-file\n",
			tokenFile)
	}
	text += fmt.Sprintf("  to add a node: %s start --join %s\n", invocation(), shellWord(h.Address))
	text += fmt.Sprintf("  to train:      %s train DATA --label COLUMN --address %s\n", invocation(),
		shellWord(h.URL()))
	text += fmt.Sprintf("  to submit:     %s job submit --address %s -- COMMAND\n", invocation(), shellWord(h.URL()))
	text += fmt.Sprintf("  to watch:      %s%s\n", h.URL(), dashboard.Path)
	if h.Authority != nil {
		text += fmt.Sprintf(
			"                 a browser will warn of its certificate, whose public key has the SHA-256 %s\n",
			h.Authority.Fingerprint())
		text += fmt.Sprintf(
			"  to use Ray:    RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=%s ray job submit --address %s --verify %s -- "+
				"COMMAND\n",
			shellWord(cmp.Or(tokenFile, "TOKEN_FILE")), shellWord(h.URL()), shellWord(h.Authority.File))
		text += "                 on another machine, with copies of those two files\n"
	}
	if network.IsLoopback(h.Host) {
		text += "  only this machine can reach it; for others, start it with --host\n"
	}
	fmt.Fprint(os.Stderr, printable(text))
}
