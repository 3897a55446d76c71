package hooklane

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

const reconnectPause = 500 * time.Millisecond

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
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		cursor := options.Cursor
		for {
			request := &hooklanev1.WatchAttemptsRequest{Filter: options.Filter, Cursor: cursor}
			stream, err := c.Deliveries.WatchAttempts(ctx, request)
			for err == nil {
				var message *hooklanev1.WatchAttemptsResponse
				if message, err = stream.Recv(); err == nil {
					cursor = message.GetCursor()
					if !yield(message, nil) {
						return
					}
				}
			}
			if !errors.Is(err, io.EOF) {
				if !IsTransient(err) {
					yield(nil, err)
					return
				}
				if options.OnDisconnect != nil {
					options.OnDisconnect(err)
				}
			}
			pause(ctx, reconnectPause)
		}
	}
}
