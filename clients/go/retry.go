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

func timedOut(err error) bool {
	return status.Code(err) == codes.DeadlineExceeded
}

// retrying makes the tries of one emit. A deadline of ctx replaces the limit on all of them.
func retrying[T any](ctx context.Context, c *Client, call func(context.Context) (T, error)) (T, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(c.emitTimeout)
	}
	for tries := 0; ; tries++ {
		renew := c.connections.renewal()
		try, cancel := context.WithTimeout(ctx, min(c.tryTimeout, time.Until(deadline)))
		result, err := call(try)
		cancel()
		if timedOut(err) {
			renew()
		} else if !IsTransient(err) {
			return result, err
		}
		if tries == len(emitWaitsMillis) {
			return result, err
		}
		wait := emitWaitsMillis[tries] * time.Millisecond
		if wait >= time.Until(deadline) {
			return result, err
		}
		pause(ctx, wait)
	}
}

// pause returns early once the context ends, and the next call then reports that.
func pause(ctx context.Context, wait time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
}
