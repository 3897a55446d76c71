package dev.hooklane;

import io.grpc.StatusRuntimeException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.function.Consumer;

/** The settings for {@link Client#consume}. */
public final class ConsumeOptions {
  CompletionStage<?> stop = new CompletableFuture<>();
  int maxEvents;
  Consumer<StatusRuntimeException> onDisconnect = error -> {};

  /** Stops the loop when this completes. The loop finishes and confirms the page in hand. */
  public ConsumeOptions until(CompletionStage<?> stop) {
    this.stop = stop;
    return this;
  }

  /** Sets the most events in a page: up to 1,000, and 100 by default. */
  public ConsumeOptions maxEvents(int count) {
    maxEvents = count;
    return this;
  }

  /** Gives a function that gets each transient error, before the next try. */
  public ConsumeOptions onDisconnect(Consumer<StatusRuntimeException> report) {
    onDisconnect = report;
    return this;
  }
}
