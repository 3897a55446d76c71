// The Go client, as `make bench-interfaces` times it. benches/interfaces/languages.py lists the commands.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/google/uuid"

	hooklane "github.com/hooklane/hooklane/clients/go"
	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

const batch = 100

var data any

func main() {
	client := must(hooklane.NewClient(os.Getenv("HOOKLANE_SERVER"), os.Getenv("HOOKLANE_TOKEN")))
	for {
		var command, name string
		var count int
		if _, err := fmt.Scanln(&command, &name, &count); err != nil {
			return
		}
		fmt.Println(must(run(client, command, name, count)))
	}
}

func run(client *hooklane.Client, command, name string, count int) (done int, err error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	switch command {
	case "load":
		err = json.Unmarshal(must(os.ReadFile(name)), &data)
	case "emit":
		for number := range count {
			done += int(must(client.EmitEvent(ctx, event(name, number))).DeliveryCount)
		}
	case "batch":
		for first := 0; first < count; first += batch {
			events := make([]*hooklanev1.Event, batch)
			for at := range events {
				events[at] = event(name, first+at)
			}
			for _, result := range must(client.EmitBatch(ctx, events)) {
				done += int(result.DeliveryCount)
			}
		}
	case "pull":
		err = client.Consume(ctx, name, func(context.Context, *hooklanev1.Event) error {
			if done++; done == count {
				stop()
			}
			return nil
		})
	}
	return done, err
}

func event(owner string, number int) *hooklanev1.Event {
	made := must(hooklane.NewEvent(owner, "order.paid", data))
	key := fmt.Sprint("orders/", number)
	made.Id, made.Subject, made.OrderingKey = uuid.NewString(), key, key
	return made
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
