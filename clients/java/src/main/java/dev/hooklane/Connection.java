package dev.hooklane;

import io.grpc.ChannelCredentials;
import io.grpc.ConnectivityState;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/** A channel that adds the token to every call, and whose connection can be replaced. */
final class Connection {
  private static final long RECONNECT_NANOS = Duration.ofMillis(100).toNanos();

  private final ManagedChannel channel;
  private final AtomicLong generation = new AtomicLong();
  private long lastReconnect = System.nanoTime();

  Connection(
      Address address, String token, byte[] caPem, Consumer<ManagedChannelBuilder<?>> customize) {
    if (!token.matches("[ -~]*")) {
      throw new IllegalArgumentException("the token holds characters that no token has");
    }
    Metadata bearer = new Metadata();
    bearer.put(
        Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
    ManagedChannelBuilder<?> builder =
        Grpc.newChannelBuilderForAddress(
                address.host(), address.port(), credentials(address, caPem))
            .intercept(MetadataUtils.newAttachHeadersInterceptor(bearer))
            // By default, gRPC servers and proxies hang up on pings less than 5 minutes apart.
            .keepAliveTime(6, TimeUnit.MINUTES);
    customize.accept(builder);
    channel = builder.build();
  }

  ManagedChannel channel() {
    return channel;
  }

  /**
   * Prepares a try. The result retires the connection of this moment, unless another call has done
   * so. Calls that are under way on a retired connection go on.
   */
  Runnable beforeTry() {
    if (mayReconnect()) {
      // Calls fail at once between reconnects, and gRPC's pause grows to two minutes.
      channel.enterIdle();
    }
    long used = generation.get();
    return () -> {
      if (generation.compareAndSet(used, used + 1)) {
        channel.enterIdle();
      }
    };
  }

  private synchronized boolean mayReconnect() {
    long now = System.nanoTime();
    if (now - lastReconnect < RECONNECT_NANOS
        || channel.getState(false) != ConnectivityState.TRANSIENT_FAILURE) {
      return false;
    }
    lastReconnect = now;
    return true;
  }

  private static ChannelCredentials credentials(Address address, byte[] caPem) {
    if (!address.tls()) {
      return InsecureChannelCredentials.create();
    }
    if (caPem == null) {
      return TlsChannelCredentials.create();
    }
    try {
      return TlsChannelCredentials.newBuilder()
          .trustManager(new ByteArrayInputStream(caPem))
          .build();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
