package dev.hooklane;

import io.grpc.Context;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.time.Duration;
import java.util.Objects;
import java.util.function.Consumer;

/** Which failures are worth another try, and how a watch and a pull loop go on after one. */
final class Failures {
  static final Duration RECONNECT_PAUSE = Duration.ofMillis(500);

  /** Three of a watch's heartbeats, or a pull's wait and half as much again. */
  static final Duration SILENCE = Duration.ofSeconds(45);

  private Failures() {}

  static boolean isTransient(StatusRuntimeException error) {
    Status status = error.getStatus();
    return switch (status.getCode()) {
      case UNAVAILABLE, RESOURCE_EXHAUSTED -> true;
      // A stream that a proxy resets has no code of its own, nor has a write to a closed socket.
      case INTERNAL, CANCELLED ->
          Objects.toString(status.getDescription(), "").contains("RST_STREAM");
      case UNKNOWN -> status.getCause() instanceof IOException;
      default -> false;
    };
  }

  static boolean timedOut(StatusRuntimeException error) {
    return error.getStatus().getCode() == Status.Code.DEADLINE_EXCEEDED;
  }

  /** Reports an error that is worth another try, and throws any other. */
  static void resumeAfter(
      StatusRuntimeException error, Runnable renew, Consumer<StatusRuntimeException> onDisconnect) {
    // A deadline of the caller's own gRPC context would end every further try too.
    if (Context.current().isCancelled()) {
      throw error;
    }
    if (timedOut(error)) {
      renew.run();
    } else if (!isTransient(error)) {
      throw error;
    }
    onDisconnect.accept(error);
  }

  /** Keeps the thread's flag, and gives the error that gRPC's blocking stubs give. */
  static StatusRuntimeException interrupted(InterruptedException cause) {
    Thread.currentThread().interrupt();
    return Status.CANCELLED
        .withDescription("the thread was interrupted")
        .withCause(cause)
        .asRuntimeException();
  }
}
