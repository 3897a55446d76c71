// Roundtrip creates an endpoint, emits an event, verifies the request and watches it arrive.
//
// It needs HOOKLANE_SERVER and HOOKLANE_TOKEN of a server started with --dev.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	hooklane "github.com/hooklane/hooklane/clients/go"
	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

const owner = "go-example"

func main() {
	ctx := context.Background()
	client := must(hooklane.NewClient(os.Getenv("HOOKLANE_SERVER"), os.Getenv("HOOKLANE_TOKEN")))
	defer client.Close()

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	created := must(client.Endpoints.CreateEndpoint(ctx, &hooklanev1.CreateEndpointRequest{
		Endpoint: &hooklanev1.Endpoint{Owner: owner, Url: "http://" + listener.Addr().String()},
	}))
	go http.Serve(listener, receiver(must(standardwebhooks.NewWebhook(created.Secret))))

	// A listing gives the cursor that a watch goes on from. Nothing after it is missed.
	filter := &hooklanev1.AttemptFilter{EndpointId: created.Endpoint.Id}
	listed := must(client.Deliveries.ListAttempts(ctx, &hooklanev1.ListAttemptsRequest{Filter: filter}))

	must(client.Emit(ctx, owner, "order.paid", map[string]any{"order": 4711, "customer": "Zoë"}))

	for message, err := range client.Watch(ctx, hooklane.WatchOptions{Filter: filter, Cursor: listed.WatchCursor}) {
		if attempt := must(message, err).Attempt; attempt != nil {
			fmt.Println("attempt", attempt.Number, "got", attempt.GetStatusCode())
			break
		}
	}

	must(client.Endpoints.DeleteEndpoint(ctx, &hooklanev1.DeleteEndpointRequest{Id: created.Endpoint.Id, Force: true}))
}

func receiver(webhook *standardwebhooks.Webhook) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || webhook.Verify(body, request.Header) != nil {
			response.WriteHeader(http.StatusUnauthorized)
			return
		}
		var event struct {
			Type string
			Data struct{ Customer string }
		}
		if json.Unmarshal(body, &event) != nil {
			response.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Println("verified", event.Type, event.Data.Customer)
		response.WriteHeader(http.StatusNoContent)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
