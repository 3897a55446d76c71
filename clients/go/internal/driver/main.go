// Driver is the Go client, as the tests run it. clients/tests/programs.py lists the commands.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	hooklane "github.com/hooklane/hooklane/clients/go"
	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

var errHandler = errors.New("handler failed")

func main() {
	var options []hooklane.Option
	if ca := os.Getenv("HOOKLANE_CA"); ca != "" {
		options = append(options, hooklane.WithCA([]byte(ca)))
	}
	if limit := duration("TRY_TIMEOUT_MS"); limit > 0 {
		options = append(options, hooklane.WithTryTimeout(limit))
	}
	if limit := duration("EMIT_TIMEOUT_MS"); limit > 0 {
		options = append(options, hooklane.WithEmitTimeout(limit))
	}
	client, err := hooklane.NewClient(os.Getenv("HOOKLANE_SERVER"), os.Getenv("HOOKLANE_TOKEN"), options...)
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), client, os.Args[1], os.Args[2]); errors.Is(err, errHandler) {
		fmt.Println(err)
	} else if err != nil {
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
		if limit := duration("OWN_TIMEOUT_MS"); limit > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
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
			OnDisconnect: reportDisconnect,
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
	case "beside":
		return beside(ctx, client, event)
	case "consume":
		return consume(ctx, client, owner)
	}
	return nil
}

func beside(ctx context.Context, client *hooklane.Client, event *hooklanev1.Event) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request := &hooklanev1.WatchAttemptsRequest{Filter: &hooklanev1.AttemptFilter{Owner: event.Owner}}
	stream, err := client.Deliveries.WatchAttempts(ctx, request)
	if err != nil {
		return err
	}
	message, err := stream.Recv()
	fmt.Println("watching")
	_, _ = fmt.Scanln()
	err = errors.Join(err, report(client.EmitEvent(ctx, event)))
	for err == nil && message.Attempt == nil {
		message, err = stream.Recv()
	}
	fmt.Println(message.GetAttempt().GetEventId())
	cancel()
	_, _ = fmt.Scanln()
	return err
}

func consume(ctx context.Context, client *hooklane.Client, endpointID string) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	err := client.Consume(ctx, endpointID, func(ctx context.Context, event *hooklanev1.Event) error {
		fmt.Println(event.Id)
		switch event.Type {
		case "fail":
			return errHandler
		case "stop":
			stop()
		}
		return ctx.Err()
	}, hooklane.MaxEvents(3), hooklane.OnDisconnect(reportDisconnect))
	if err == nil {
		fmt.Println("stopped")
	}
	return err
}

func duration(variable string) time.Duration {
	milliseconds, _ := strconv.Atoi(os.Getenv(variable))
	return time.Duration(milliseconds) * time.Millisecond
}

func reportDisconnect(error) {
	fmt.Println("disconnect")
}

func report(response *hooklanev1.EmitResponse, err error) error {
	if response.GetDuplicate() {
		fmt.Println(response.EventId, "duplicate")
	} else if err == nil {
		fmt.Println(response.EventId, "new")
	}
	return err
}
