package hooklane

import (
	"context"
	"errors"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errClosed = status.Error(codes.Canceled, "the client is closed")

// connections replaces a connection without ending the calls on it. New calls use the current
// connection. A retired one is closed when its last call ends.
type connections struct {
	open func() (*grpc.ClientConn, error)

	mu      sync.Mutex
	current *grpc.ClientConn
	// Being current counts as a call. The map is nil once the client is closed.
	calls map[*grpc.ClientConn]int
}

func newConnections(open func() (*grpc.ClientConn, error)) (*connections, error) {
	conn, err := open()
	if err != nil {
		return nil, err
	}
	return &connections{open: open, current: conn, calls: map[*grpc.ClientConn]int{conn: 1}}, nil
}

func (c *connections) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	conn, err := c.acquire()
	if err != nil {
		return err
	}
	defer c.release(conn)
	return conn.Invoke(ctx, method, request, reply, options...)
}

func (c *connections) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, err := c.acquire()
	if err != nil {
		return nil, err
	}
	release := sync.OnceFunc(func() { c.release(conn) })
	options = append(slices.Clip(options), grpc.OnFinish(func(error) { go release() }))
	stream, err := conn.NewStream(ctx, desc, method, options...)
	if err != nil {
		release()
	}
	return stream, err
}

// renewal returns a function that retires the connection of this moment, unless another call has
// done so.
func (c *connections) renewal() func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	used := c.current
	return func() {
		if c.replace(used) {
			c.release(used)
		}
	}
}

func (c *connections) replace(used *grpc.ClientConn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls == nil || c.current != used {
		return false
	}
	conn, err := c.open()
	if err != nil {
		return false
	}
	c.current, c.calls[conn] = conn, 1
	return true
}

func (c *connections) acquire() (*grpc.ClientConn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls == nil {
		return nil, errClosed
	}
	c.calls[c.current]++
	return c.current, nil
}

func (c *connections) release(conn *grpc.ClientConn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls == nil {
		return
	}
	if c.calls[conn]--; c.calls[conn] == 0 {
		delete(c.calls, conn)
		// Closing a dead connection can take seconds.
		go conn.Close()
	}
}

func (c *connections) close() error {
	c.mu.Lock()
	left := c.calls
	c.calls = nil
	c.mu.Unlock()
	var err error
	for conn := range left {
		err = errors.Join(err, conn.Close())
	}
	return err
}
