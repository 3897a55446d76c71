package dev.hooklane;

import dev.hooklane.v1.WatchAttemptsRequest;
import dev.hooklane.v1.WatchAttemptsResponse;
import io.grpc.StatusRuntimeException;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * Attempts and heartbeats, with no gap. The watch starts at the first read, resumes after a
 * transient error, and throws any other. One thread reads it, and any thread may close it.
 */
public final class Watch
    implements Iterable<WatchAttemptsResponse>, Iterator<WatchAttemptsResponse>, AutoCloseable {
  private final Connection connection;
  private final WatchAttemptsRequest.Builder request;
  private final Consumer<StatusRuntimeException> onDisconnect;
  private final CountDownLatch closed = new CountDownLatch(1);
  private AttemptStream stream;
  private Runnable renew;
  private WatchAttemptsResponse unread;

  Watch(
      Connection connection,
      WatchAttemptsRequest.Builder request,
      Consumer<StatusRuntimeException> onDisconnect) {
    this.connection = connection;
    this.request = request;
    this.onDisconnect = onDisconnect;
  }

  @Override
  public Iterator<WatchAttemptsResponse> iterator() {
    return this;
  }

  /** Waits for a message. Returns false once the watch or its client is closed. */
  @Override
  public boolean hasNext() {
    try {
      while (unread == null && !isClosed()) {
        unread = read();
        if (unread == null) {
          endStream();
          closed.await(Failures.RECONNECT_PAUSE.toMillis(), TimeUnit.MILLISECONDS);
        }
      }
      return unread != null;
    } catch (InterruptedException interrupt) {
      close();
      throw Failures.interrupted(interrupt);
    } catch (RuntimeException error) {
      close();
      throw error;
    }
  }

  @Override
  public WatchAttemptsResponse next() {
    if (!hasNext()) {
      throw new NoSuchElementException("the watch is closed");
    }
    WatchAttemptsResponse message = unread;
    unread = null;
    request.setCursor(message.getCursor());
    return message;
  }

  /** Ends the watch. */
  @Override
  public synchronized void close() {
    closed.countDown();
    endStream();
  }

  /** Returns null if the stream has ended, and another may follow. */
  private WatchAttemptsResponse read() throws InterruptedException {
    AttemptStream current = openStream();
    try {
      return current == null ? null : current.read(Failures.SILENCE);
    } catch (StatusRuntimeException error) {
      if (!isClosed()) {
        Failures.resumeAfter(error, renew, onDisconnect);
      }
      return null;
    }
  }

  private synchronized AttemptStream openStream() {
    if (stream == null && !isClosed()) {
      renew = connection.beforeTry();
      stream = AttemptStream.open(connection.channel(), request.build());
    }
    return stream;
  }

  private synchronized void endStream() {
    if (stream != null) {
      stream.cancel();
      stream = null;
    }
  }

  private boolean isClosed() {
    return closed.getCount() == 0 || connection.channel().isShutdown();
  }
}
