package hooklane

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var emitWaitsMillis = [...]time.Duration{100, 200, 400, 800, 1600}

// IsTransient reports whether the same call may work later: the server or its database was away or
// overloaded.
func IsTransient(err error) bool {
	switch failure := status.Convert(err); failure.Code() {
	case codes.Unavailable, codes.ResourceExhausted:
		return true
	case codes.Internal, codes.Canceled:
		// A stream that a proxy resets has no code of its own.
		return strings.Contains(failure.Message(), "RST_STREAM")
	default:
		return false
	}
}

func retrying[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for _, wait := range emitWaitsMillis {
		if result, err := call(); !IsTransient(err) {
			return result, err
		}
		pause(ctx, wait*time.Millisecond)
	}
	return call()
}

// pause returns early once the context ends, and the next call then reports that.
func pause(ctx context.Context, wait time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
}
