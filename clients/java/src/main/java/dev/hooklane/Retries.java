package dev.hooklane;

import io.grpc.Deadline;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** Makes the tries of an emit, within its time limits. */
record Retries(Connection connection, Duration tryTimeout, Duration emitTimeout) {
  private static final long[] WAITS_MS = {100, 200, 400, 800, 1600};

  <T> T call(Function<Deadline, T> call) {
    Deadline end = after(emitTimeout);
    for (int tries = 0; ; tries++) {
      Runnable renew = connection.beforeTry();
      try {
        return call.apply(after(tryTimeout).minimum(end));
      } catch (StatusRuntimeException error) {
        if (Failures.timedOut(error)) {
          renew.run();
        } else if (!Failures.isTransient(error)) {
          throw error;
        }
        if (tries == WAITS_MS.length
            || WAITS_MS[tries] >= end.timeRemaining(TimeUnit.MILLISECONDS)
            || connection.channel().isShutdown()) {
          throw error;
        }
      }
      try {
        Thread.sleep(WAITS_MS[tries]);
      } catch (InterruptedException interrupt) {
        throw Failures.interrupted(interrupt);
      }
    }
  }

  static Deadline after(Duration limit) {
    return Deadline.after(TimeUnit.NANOSECONDS.convert(limit), TimeUnit.NANOSECONDS);
  }
}
