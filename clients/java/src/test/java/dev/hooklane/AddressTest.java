package dev.hooklane;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** What an address means, by the table that all the clients share. Nothing is dialled. */
class AddressTest {
  static Stream<Arguments> meanings() throws IOException {
    return new ObjectMapper().readTree(new File("../tests/addresses.json")).properties().stream()
        .map(entry -> Arguments.of(entry.getKey(), entry.getValue().textValue()));
  }

  @ParameterizedTest
  @MethodSource("meanings")
  void onlyBareLoopbackAddressesMeanHttp(String server, String meaning) {
    if (meaning == null) {
      assertThrows(IllegalArgumentException.class, () -> Address.parse(server));
    } else {
      Address address = Address.parse(server);
      assertEquals(meaning, (address.tls() ? "https://" : "http://") + address.authority());
    }
  }

  @Test
  void grpcTakesAnIpv6Address() {
    try (Client client = new Client("[::1]:7400", "token")) {
      assertEquals("[::1]:7400", client.channel().authority());
    }
  }
}
