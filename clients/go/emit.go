package hooklane

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

// Emit emits a value as JSON. See [NewEvent] and [Client.EmitEvent].
func (c *Client) Emit(ctx context.Context, owner, eventType string, data any) (*hooklanev1.EmitResponse, error) {
	event, err := NewEvent(owner, eventType, data)
	if err != nil {
		return nil, err
	}
	return c.EmitEvent(ctx, event)
}

// EmitEvent emits an event, and tries again while the server is away, overloaded or silent. An
// event without an id gets one first, so that it is stored once however often it is sent. See
// [WithTryTimeout] and [WithEmitTimeout] for its time limits.
func (c *Client) EmitEvent(ctx context.Context, event *hooklanev1.Event) (*hooklanev1.EmitResponse, error) {
	request := &hooklanev1.EmitRequest{Event: withID(event)}
	return retrying(ctx, c, func(ctx context.Context) (*hooklanev1.EmitResponse, error) {
		return c.Emitter.Emit(ctx, request)
	})
}

// EmitBatch is as [Client.EmitEvent], for up to 1,000 events in order, all or none.
func (c *Client) EmitBatch(ctx context.Context, events []*hooklanev1.Event) ([]*hooklanev1.EmitResponse, error) {
	request := &hooklanev1.EmitBatchRequest{}
	for _, event := range events {
		request.Events = append(request.Events, withID(event))
	}
	response, err := retrying(ctx, c, func(ctx context.Context) (*hooklanev1.EmitBatchResponse, error) {
		return c.Emitter.EmitBatch(ctx, request)
	})
	return response.GetResults(), err
}

// withID leaves the caller's event alone, or emitting it again would count as a duplicate.
func withID(event *hooklanev1.Event) *hooklanev1.Event {
	if event.GetId() != "" {
		return event
	}
	named := &hooklanev1.Event{Id: NewID()}
	proto.Merge(named, event)
	return named
}
