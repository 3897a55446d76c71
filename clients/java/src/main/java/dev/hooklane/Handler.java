package dev.hooklane;

import dev.hooklane.v1.Event;

/**
 * What {@link Client#consume} calls with each event.
 *
 * @param <E> the checked exception that it may throw
 */
@FunctionalInterface
public interface Handler<E extends Exception> {
  /** Handles one event. It may come again unless this returns for its whole page. */
  void handle(Event event) throws E;
}
