// Driver is the Go client, as the tests run it. clients/tests/programs.py lists the commands.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	hooklane "github.com/hooklane/hooklane/clients/go"
	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

func main() {
	var options []hooklane.Option
	if ca := os.Getenv("HOOKLANE_CA"); ca != "" {
		options = append(options, hooklane.WithCA([]byte(ca)))
	}
	client, err := hooklane.NewClient(os.Getenv("HOOKLANE_SERVER"), os.Getenv("HOOKLANE_TOKEN"), options...)
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), client, os.Args[1], os.Args[2]); err != nil {
		fmt.Println("error", int(status.Code(err)))
	}
}

func run(ctx context.Context, client *hooklane.Client, command, owner string) error {
	data := map[string]string{"text": "Zoë <b>&</b> 🦀"}
	event, err := hooklane.NewEvent(owner, "test", data)
	if err != nil {
		return err
	}
	switch command {
	case "emit":
		return report(client.Emit(ctx, owner, "test", data))
	case "batch":
		responses, err := client.EmitBatch(ctx, slices.Repeat([]*hooklanev1.Event{event}, 100))
		for _, response := range responses {
			_ = report(response, nil)
		}
		return err
	case "too-large":
		return report(client.Emit(ctx, owner, "test", strings.Repeat("x", 20_000_000)))
	case "fields":
		event.Id, event.Subject, event.Source, event.OrderingKey = "i", "s", "o", "k"
		event.Time = timestamppb.New(time.UnixMilli(1_700_000_000_250))
		return report(client.EmitEvent(ctx, event))
	case "not-json":
		for _, data := range []any{math.NaN(), []any{math.Inf(1)}, math.Inf(-1), 1i, run, json.RawMessage("{")} {
			if _, fromCall := status.FromError(report(client.Emit(ctx, owner, "test", data))); !fromCall {
				fmt.Println("refused")
			}
		}
	case "watch":
		for message, err := range client.Watch(ctx, hooklane.WatchOptions{
			Filter:       &hooklanev1.AttemptFilter{Owner: owner},
			OnDisconnect: func(error) { fmt.Println("disconnect") },
		}) {
			switch {
			case err != nil:
				return err
			case message.Attempt == nil:
				fmt.Println("heartbeat")
			default:
				fmt.Println(message.Attempt.EventId)
			}
		}
	}
	return nil
}

func report(response *hooklanev1.EmitResponse, err error) error {
	if response.GetDuplicate() {
		fmt.Println(response.EventId, "duplicate")
	} else if err == nil {
		fmt.Println(response.EventId, "new")
	}
	return err
}
