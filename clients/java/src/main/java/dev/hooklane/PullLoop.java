package dev.hooklane;

import com.google.protobuf.Duration;
import dev.hooklane.v1.DeliveryServiceGrpc;
import dev.hooklane.v1.Event;
import dev.hooklane.v1.PullEventsRequest;
import dev.hooklane.v1.PullEventsResponse;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/** One run of {@link Client#consume}. */
final class PullLoop {
  private static final Duration WAIT = Duration.newBuilder().setSeconds(30).build();

  private final Connection connection;
  private final Retries retries;
  private final ConsumeOptions options;
  // Its `ack` is the receipt of the page that has been handled, until the server surely has it.
  private final PullEventsRequest.Builder request;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private volatile Future<PullEventsResponse> call;

  PullLoop(Retries retries, String endpointId, ConsumeOptions options) {
    this.connection = retries.connection();
    this.retries = retries;
    this.options = options;
    request =
        PullEventsRequest.newBuilder().setEndpointId(endpointId).setMaxEvents(options.maxEvents);
  }

  <E extends Exception> void run(Handler<E> handler) throws E, InterruptedException {
    options.stop.whenComplete((result, error) -> stop());
    for (PullEventsResponse page = nextPage(); page != null; page = nextPage()) {
      for (Event event : page.getEventsList()) {
        handler.handle(event);
      }
      request.setAck(page.getReceipt());
    }
    confirm();
  }

  /** Returns null once the loop is stopped. */
  private PullEventsResponse nextPage() throws InterruptedException {
    try {
      while (!isStopped()) {
        Runnable renew = connection.beforeTry();
        try {
          return pull();
        } catch (StatusRuntimeException error) {
          if (!isStopped()) {
            Failures.resumeAfter(error, renew, options.onDisconnect);
            stopped.await(Failures.RECONNECT_PAUSE.toMillis(), TimeUnit.MILLISECONDS);
          }
        }
      }
      return null;
    } catch (InterruptedException interrupt) {
      try {
        confirm();
      } catch (StatusRuntimeException error) {
        interrupt.addSuppressed(error);
      }
      throw interrupt;
    }
  }

  private PullEventsResponse pull() throws InterruptedException {
    call =
        DeliveryServiceGrpc.newFutureStub(connection.channel())
            .withDeadline(Retries.after(Failures.SILENCE))
            .pullEvents(request.clone().setWait(WAIT).build());
    try {
      // A stop that came just now has cancelled the call before this one.
      if (isStopped()) {
        call.cancel(true);
      }
      return call.get();
    } catch (CancellationException cancelled) {
      throw Status.CANCELLED.asRuntimeException();
    } catch (ExecutionException failed) {
      throw Status.fromThrowable(failed).asRuntimeException(Status.trailersFromThrowable(failed));
    } finally {
      call.cancel(true);
    }
  }

  private void confirm() {
    if (request.getAck().isEmpty() || connection.channel().isShutdown()) {
      return;
    }
    // A handler may have returned with the flag set, which would cancel this call.
    boolean interrupted = Thread.interrupted();
    try {
      var stub = DeliveryServiceGrpc.newBlockingStub(connection.channel());
      retries.call(deadline -> stub.withDeadline(deadline).pullEvents(request.build()));
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private void stop() {
    stopped.countDown();
    if (call != null) {
      call.cancel(true);
    }
  }

  private boolean isStopped() {
    return stopped.getCount() == 0 || connection.channel().isShutdown();
  }
}
