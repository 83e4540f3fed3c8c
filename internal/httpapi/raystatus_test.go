package httpapi

import (
	"crypto/tls"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/jobs"
)

// askGCS calls a method with a key, and returns the result or the error's text.
func (c *cluster) askGCS(transport credentials.TransportCredentials, token, method, key string) string {
	c.Helper()
	conn, err := grpc.NewClient(c.head.Local, grpc.WithTransportCredentials(transport))
	c.must(err)
	defer func() { _ = conn.Close() }()
	ctx := c.Context()
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	reply := new(emptypb.Empty)
	if err := conn.Invoke(ctx, method, wrapperspb.String(key), reply); err != nil { // whose one field is the key's
		return fmt.Sprint(err)
	}
	return string(bytesField(reply.ProtoReflect().GetUnknown(), resultField))
}

func TestRayStatusShowsATenantItsOwnDemands(t *testing.T) {
	c := start(t, head.Config{Tenants: tenant.Set{
		"ann": {Token: "the token of tenant ann"}, "bob": {Token: "the token of tenant bob"},
	}})
	ann, bob := c.as("the token of tenant ann"), c.as("the token of tenant bob")
	c.match(c.call(200, "GET /api/cluster_status", ""), `"activeNodes":{},.*"idleNodes":{"a":1}`)
	c.awaitLog(c.submit(jobs.Request{Entrypoint: "echo up; await end", CPUs: 4}), "up")
	for _, r := range []jobs.Request{{CPUs: 0.5}, {CPUs: 0.5}, {Workers: 2}} {
		r.Entrypoint = "true"
		ann.submit(r)
	}

	for _, viewer := range []*cluster{c, ann} {
		c.match(viewer.call(200, "GET /api/cluster_status", ""), `^{"result":true,`, `"activeNodes":{"a":1}`,
			`"usage":{"CPU":\[4\.0,4\.0\],"GPU":\[0\.0,2\.0\],"memory":\[0\.0,1073741824\.0\],"ssd":\[0\.0,1\.0\]}`,
			`"resourceDemand":\[\[{"CPU":0\.5},2\]\]`,
			`"pgDemand":\[\[{"bundles":\[\[{"CPU":1\.0},2\]\],"strategy":"PACK"},1\]\]`)
	}
	c.match(ann.call(200, "GET /api/cluster_status?format=1", ""), `"data":{"clusterStatus":"====.*Active:\\n 1 a\\n`,
		`4\.0/4\.0 CPU\\n 0\.0/2\.0 GPU\\n 0B/1GiB memory`, `{CPU=0\.5} \* 1 \(PACK\): 2 pending`)
	c.match(bob.call(200, "GET /api/cluster_status", ""), `"pgDemand":\[\],.*"resourceDemand":\[\]`)
	c.match(c.askGCS(insecure.NewCredentials(), ann.token, getValue, "__autoscaling_status"),
		`"resource_demand":\[\[{"CPU":0\.5},2\]\]`)
	c.match(c.askGCS(insecure.NewCredentials(), bob.token, getValue, "__autoscaling_status"),
		`"resource_demand":\[\]`)
}

func TestTheGCSRefusesWithACause(t *testing.T) {
	source := httptest.NewTLSServer(nil)
	source.Close()
	c := start(t, head.Config{Certificate: &source.TLS.Certificates[0]})
	secure := credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})
	if id := c.askGCS(secure, token, getClusterID, ""); len(id) != 28 {
		t.Errorf("the cluster's id is %q", id)
	}
	c.match(c.askGCS(insecure.NewCredentials(), token, getClusterID, ""), "PermissionDenied.*only HTTPS")
	c.match(c.askGCS(secure, "", getClusterID, ""), "Unauthenticated.*Missing authentication token")
	c.match(c.askGCS(secure, token+"x", getValue, "__autoscaling_status"), "PermissionDenied.*Invalid")
	c.match(c.askGCS(secure, token, getValue, "é"), `Unimplemented.*Gyre head.*the key "é"`)
	c.match(c.askGCS(secure, token, "/ray.rpc.JobInfoGcsService/AddJob", ""), "Unimplemented.*Gyre head.*AddJob")
	c.match(c.askGCS(secure, token, getValue, strings.Repeat("k", maxGRPCBytes)), "ResourceExhausted.*64KiB")
}
