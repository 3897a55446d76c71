package hooklane

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

var errSilent = status.Errorf(codes.DeadlineExceeded, "the server has been silent for %v", silence)

// WatchOptions are the settings for [Client.Watch]. The zero value watches everything from now.
type WatchOptions struct {
	Filter *hooklanev1.AttemptFilter
	// Cursor is the place to resume after.
	Cursor string
	// OnDisconnect gets each transient error, before the watch resumes.
	OnDisconnect func(error)
}

// Watch yields attempts and heartbeats with no gap. It starts when the loop over it does, and
// resumes after a transient error. Any other error, the end of the context included, is the last
// thing that it yields.
func (c *Client) Watch(ctx context.Context, options WatchOptions) iter.Seq2[*hooklanev1.WatchAttemptsResponse, error] {
	return func(yield func(*hooklanev1.WatchAttemptsResponse, error) bool) {
		cursor := options.Cursor
		for {
			renew := c.connections.renewal()
			request := &hooklanev1.WatchAttemptsRequest{Filter: options.Filter, Cursor: cursor}
			err := c.readStream(ctx, request, func(message *hooklanev1.WatchAttemptsResponse) bool {
				cursor = message.GetCursor()
				return yield(message, nil)
			})
			if err == nil {
				return
			}
			if !errors.Is(err, io.EOF) {
				if err := resumeAfter(ctx, err, renew, options.OnDisconnect); err != nil {
					yield(nil, err)
					return
				}
			}
			pause(ctx, reconnectPause)
		}
	}
}

// readStream returns why one stream ended, or nil if take wanted no more.
func (c *Client) readStream(ctx context.Context, request *hooklanev1.WatchAttemptsRequest, take func(*hooklanev1.WatchAttemptsResponse) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(errSilent) })
	defer watchdog.Stop()

	stream, err := c.Deliveries.WatchAttempts(ctx, request)
	for err == nil {
		var message *hooklanev1.WatchAttemptsResponse
		if message, err = stream.Recv(); err == nil {
			// The time that the caller takes over a message is not silence.
			watchdog.Stop()
			if !take(message) {
				return nil
			}
			watchdog.Reset(silence)
		}
	}
	if errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	return err
}
