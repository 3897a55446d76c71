package hooklane

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

const pullWait = 30 * time.Second

// ConsumeOption is a setting for [Client.Consume].
type ConsumeOption func(*consumeSettings)

type consumeSettings struct {
	maxEvents    int32
	onDisconnect func(error)
}

// MaxEvents sets the most events in a page: up to 1,000, and 100 by default.
func MaxEvents(count int32) ConsumeOption {
	return func(s *consumeSettings) { s.maxEvents = count }
}

// OnDisconnect gives a function that gets each transient error, before the next try.
func OnDisconnect(report func(error)) ConsumeOption {
	return func(s *consumeSettings) { s.onDisconnect = report }
}

// Consume calls handler with each event of a pull endpoint, in order. A page is confirmed once the
// handler has returned nil for all of it. An error from the handler ends the loop, and leaves the
// page unconfirmed. Failed calls are treated as in [Client.Watch].
//
// When the context ends, Consume finishes and confirms the page in hand, and returns nil. So that it
// can, the handler's context has the values of ctx, and does not end with it.
func (c *Client) Consume(ctx context.Context, endpointID string, handler func(context.Context, *hooklanev1.Event) error, options ...ConsumeOption) error {
	var chosen consumeSettings
	for _, option := range options {
		option(&chosen)
	}
	lasting := context.WithoutCancel(ctx)
	receipt := ""
	pull := func(ctx context.Context, wait time.Duration) (*hooklanev1.PullEventsResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, silence)
		defer cancel()
		return c.Deliveries.PullEvents(ctx, &hooklanev1.PullEventsRequest{
			EndpointId: endpointID, Ack: receipt, MaxEvents: chosen.maxEvents, Wait: durationpb.New(wait),
		})
	}

	for contextError(ctx) == nil {
		renew := c.connections.renewal()
		page, err := pull(ctx, pullWait)
		if err != nil {
			if err := resumeAfter(ctx, err, renew, chosen.onDisconnect); err != nil && contextError(ctx) == nil {
				return err
			}
			pause(ctx, reconnectPause)
			continue
		}
		for _, event := range page.Events {
			if err := handler(lasting, event); err != nil {
				return err
			}
		}
		receipt = page.Receipt
	}
	if receipt == "" {
		return nil
	}
	_, err := retrying(lasting, c, func(ctx context.Context) (*hooklanev1.PullEventsResponse, error) {
		return pull(ctx, 0)
	})
	return err
}
