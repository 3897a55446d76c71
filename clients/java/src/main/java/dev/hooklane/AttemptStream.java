package dev.hooklane;

import dev.hooklane.v1.DeliveryServiceGrpc;
import dev.hooklane.v1.WatchAttemptsRequest;
import dev.hooklane.v1.WatchAttemptsResponse;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** One call of WatchAttempts with a time limit on each read, which blocking stubs do not offer. */
final class AttemptStream extends ClientCall.Listener<WatchAttemptsResponse> {
  /** A message, or else how the call ended. */
  private record Item(WatchAttemptsResponse message, StatusRuntimeException end) {}

  private final BlockingQueue<Item> items = new LinkedBlockingQueue<>();
  private final ClientCall<WatchAttemptsRequest, WatchAttemptsResponse> call;

  private AttemptStream(Channel channel) {
    call = channel.newCall(DeliveryServiceGrpc.getWatchAttemptsMethod(), CallOptions.DEFAULT);
  }

  static AttemptStream open(Channel channel, WatchAttemptsRequest request) {
    AttemptStream stream = new AttemptStream(channel);
    stream.call.start(stream, new Metadata());
    stream.call.sendMessage(request);
    stream.call.halfClose();
    return stream;
  }

  /** Returns the next message, or null if the server has ended the stream without an error. */
  WatchAttemptsResponse read(Duration limit) throws InterruptedException {
    call.request(1);
    Item item = items.poll(limit.toMillis(), TimeUnit.MILLISECONDS);
    if (item == null) {
      throw Status.DEADLINE_EXCEEDED
          .withDescription("the server has been silent for " + limit.toSeconds() + " s")
          .asRuntimeException();
    }
    if (item.end() != null && !item.end().getStatus().isOk()) {
      throw item.end();
    }
    return item.message();
  }

  void cancel() {
    call.cancel("the watch has left this stream", null);
  }

  @Override
  public void onMessage(WatchAttemptsResponse message) {
    items.add(new Item(message, null));
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    items.add(new Item(null, status.asRuntimeException(trailers)));
  }
}
