package hooklane

import (
	"context"
	"time"

	"google.golang.org/grpc/status"
)

const (
	reconnectPause = 500 * time.Millisecond
	// Three of a watch's heartbeats, or a pull's wait and half as much again.
	silence = 45 * time.Second
)

// resumeAfter reports an error that is worth another try, and returns any other.
func resumeAfter(ctx context.Context, err error, renew func(), onDisconnect func(error)) error {
	if ended := contextError(ctx); ended != nil {
		return status.FromContextError(ended).Err()
	}
	if timedOut(err) {
		renew()
	} else if !IsTransient(err) {
		return err
	}
	if onDisconnect != nil {
		onDisconnect(err)
	}
	return nil
}

// contextError is as ctx.Err, but sees a deadline that gRPC has noticed before the context's timer.
func contextError(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
