package httpapi

import (
	"crypto/sha256"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gyre/gyre/internal/httpapi/route"
)

// This is the part of Ray's GCS (Global Control Service) that `ray status` needs: two gRPC methods. They have so few
// fields that the messages are read and written by hand.

const (
	getClusterID = "/ray.rpc.NodeInfoGcsService/GetClusterId"
	getValue     = "/ray.rpc.InternalKVGcsService/InternalKVGet"

	keyField    = 1 // of the request for a value
	statusField = 1 // of each reply; it is a message
	resultField = 2 // of each reply
	codeField   = 1 // of a status

	// rayNotFound is the code of a status for a key that has no value.
	rayNotFound = 17
)

// tlsAdvice follows the refusal of plain HTTP, since the address of a GCS has no scheme that could ask for TLS.
const tlsAdvice = "For `ray status`, leave the address as it is, and set RAY_USE_TLS=1 and RAY_TLS_CA_CERT=ca.pem"

// serveGRPC answers a call to Ray's GCS, after the checks that other requests get.
func (s *server) serveGRPC(w http.ResponseWriter, r *http.Request) {
	reply := &grpcWriter{ResponseWriter: w}
	defer reply.finish()
	if s.Web().Refuses(reply, r) {
		_, _ = io.WriteString(reply, tlsAdvice)
		return
	}
	tenant, err := s.authenticate(r)
	if err == nil {
		err = s.answerGCS(route.Call{View: s.View(tenant), Request: r, Writer: reply})
	}
	if err != nil {
		route.WriteError(reply, r, err)
	}
}

func (s *server) answerGCS(c route.Call) error {
	request, err := readGRPC(c)
	if err != nil {
		return err
	}
	var result []byte
	switch c.URL.Path {
	case getClusterID:
		id := sha256.Sum224([]byte(s.Address)) // as long as Ray's
		result = id[:]
	case getValue:
		if result, err = s.valueOf(c, string(bytesField(request, keyField))); err != nil {
			return err
		}
	default:
		return notServed(c.URL.Path)
	}
	var status []byte
	if result == nil {
		status = protowire.AppendVarint(protowire.AppendTag(nil, codeField, protowire.VarintType), rayNotFound)
	}
	writeGRPC(c, appendBytesField(appendBytesField(nil, statusField, status), resultField, result))
	return nil
}

// valueOf returns the value of a key in the GCS's store, or nil if it has none.
func (s *server) valueOf(c route.Call, key string) ([]byte, error) {
	switch key {
	case "__autoscaling_status":
		return json.Marshal(s.rayStatus(c).report(snakeCase))
	case "CLUSTER_METADATA":
		// A version here would make `ray status` refuse to run unless it has exactly that one.
		return []byte("{}"), nil
	case "__autoscaling_error", "__autoscaler_v2_enabled":
		return nil, nil
	case "session_name":
		// ray.init would ask again for 40 s if this failed. It gives up at once when its next call fails.
		return []byte("gyre"), nil
	}
	return nil, notServed("the key " + strconv.Quote(key))
}

func notServed(what string) error {
	return route.Errorf(http.StatusNotImplemented, "this is a Gyre head, which answers `ray status` but has no Ray "+
		"Core to connect to (asked for %.200s). Run a script on it with `ray job submit` or `gyre job submit`", what)
}

// bytesField returns a field of a protobuf message, or nil if the message lacks it or is malformed.
func bytesField(message []byte, want protowire.Number) []byte {
	for {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		} else if number == want && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagSize:])
			return value
		}
		message = message[size:]
	}
}

func appendBytesField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}
