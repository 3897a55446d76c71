package hooklane

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

// NewID makes an event id: "msg_" and a version 7 UUID in hex. Later ids sort after earlier ones.
func NewID() string {
	id := uuid.Must(uuid.NewV7())
	return "msg_" + hex.EncodeToString(id[:])
}

// NewEvent makes an event with data as JSON. Set any optional fields on the result. It fails for
// what JSON cannot hold, such as NaN and the infinities.
func NewEvent(owner, eventType string, data any) (*hooklanev1.Event, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	// The data is delivered byte for byte, and not into HTML.
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(data); err != nil {
		return nil, fmt.Errorf("the data is not JSON: %w", err)
	}
	dataJSON := strings.TrimSuffix(text.String(), "\n")
	return &hooklanev1.Event{Owner: owner, Type: eventType, DataJson: dataJSON}, nil
}
