package dev.hooklane;

import dev.hooklane.v1.Event;
import java.security.SecureRandom;
import java.util.concurrent.atomic.AtomicLong;

/** Event ids: {@code msg_} and a version 7 UUID in hex. */
final class Ids {
  private static final SecureRandom RANDOM = new SecureRandom();
  private static final AtomicLong LAST_TICK = new AtomicLong();

  private Ids() {}

  static String next() {
    // Milliseconds, then 12 bits that count the ids made within one.
    long now = System.currentTimeMillis() << 12;
    long tick = LAST_TICK.updateAndGet(last -> Math.max(now, last + 1));
    long random = 1L << 63 | RANDOM.nextLong() >>> 2;
    return String.format("msg_%012x7%03x%016x", tick >> 12, tick & 0xFFF, random);
  }

  static Event ensure(Event event) {
    return event.getId().isEmpty() ? event.toBuilder().setId(next()).build() : event;
  }
}
