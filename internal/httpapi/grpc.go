package httpapi

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/httpapi/route"
)

// This is unary gRPC as an HTTP handler, so that Ray's calls pass the same checks as every other request.

const (
	grpcType = "application/grpc"
	// A message follows a byte that says whether it is compressed, and four bytes of length.
	grpcPrefixBytes = 5
	maxGRPCBytes    = 64 << 10
)

func isGRPC(r *http.Request) bool {
	return r.ProtoMajor == 2 && r.Method == http.MethodPost && strings.HasPrefix(r.Header.Get("Content-Type"), grpcType)
}

// readGRPC returns the message of a call.
func readGRPC(c route.Call) ([]byte, error) {
	body, err := c.LimitedBody(maxGRPCBytes)
	if err != nil {
		return nil, err
	}
	frame, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	if len(frame) < grpcPrefixBytes || frame[0] != 0 ||
		binary.BigEndian.Uint32(frame[1:]) != uint32(len(frame)-grpcPrefixBytes) {
		return nil, fault.Inputf("the body must be one gRPC message, not compressed")
	}
	return frame[grpcPrefixBytes:], nil
}

// writeGRPC replies to a call with a message.
func writeGRPC(c route.Call, message []byte) {
	_, _ = c.Writer.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
}

// A grpcWriter holds back a response until finish, which turns an HTTP error into a gRPC status. A gRPC client would
// not show the error's text otherwise.
type grpcWriter struct {
	http.ResponseWriter
	status int // 0 unless there is an error
	body   bytes.Buffer
}

// None of these is Unavailable or Unknown, which Ray's clients take for a lost connection, and retry.
var codeOfStatus = map[int]codes.Code{
	http.StatusBadRequest: codes.InvalidArgument, http.StatusUnauthorized: codes.Unauthenticated,
	http.StatusForbidden: codes.PermissionDenied, http.StatusNotImplemented: codes.Unimplemented,
	http.StatusRequestEntityTooLarge: codes.ResourceExhausted, http.StatusTooManyRequests: codes.ResourceExhausted,
}

func (w *grpcWriter) WriteHeader(status int)      { w.status = status }
func (w *grpcWriter) Write(b []byte) (int, error) { return w.body.Write(b) }

// Unwrap is for [http.ResponseController].
func (w *grpcWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *grpcWriter) finish() {
	header := w.Header()
	header.Set("Content-Type", grpcType)
	if w.status == 0 {
		header.Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(int(codes.OK)))
		_, _ = w.body.WriteTo(w.ResponseWriter)
		return
	}
	header.Set("Grpc-Status", strconv.Itoa(int(cmp.Or(codeOfStatus[w.status], codes.Internal))))
	header.Set("Grpc-Message", url.PathEscape(strings.ReplaceAll(strings.TrimSpace(w.body.String()), "\n", ". ")))
}
