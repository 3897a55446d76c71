package dev.hooklane;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import java.math.BigDecimal;
import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.UUID;
import org.junit.jupiter.api.Test;

class JsonTest {
  record Payment(UUID order, BigDecimal total, Instant paidAt, Optional<String> note) {}

  record Reading(double lastValue) {}

  @Test
  void recordsKeepTheirDigitsAndHaveIsoTimes() {
    var total = new BigDecimal("12345678901234567890.10");
    var payment = new Payment(new UUID(0, 1), total, Instant.EPOCH, Optional.empty());
    assertEquals(
        "{\"order\":\"00000000-0000-0000-0000-000000000001\",\"total\":12345678901234567890.10,"
            + "\"paidAt\":\"1970-01-01T00:00:00Z\",\"note\":null}",
        Json.encode(Json.defaultMapper(), payment));
  }

  @Test
  void whatWouldChangeOnTheWayIsRefused() {
    for (Object data :
        List.of(
            new Reading(Double.NaN),
            new float[] {Float.NaN},
            OptionalDouble.of(Double.NaN),
            JsonNodeFactory.instance.arrayNode().add(Double.NaN),
            "🦀".substring(0, 1))) {
      assertThrows(IllegalArgumentException.class, () -> Json.encode(Json.defaultMapper(), data));
    }
  }

  @Test
  void theCallersMapperIsUsedAndStillRefusesNan() {
    var mapper = new ObjectMapper().setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);
    try (Client client = Client.builder("localhost:1", "token").objectMapper(mapper).build()) {
      String json = client.newEvent("o", "t", new Reading(1.5)).getDataJson();
      assertEquals("{\"last_value\":1.5}", json);
      assertThrows(IllegalArgumentException.class, () -> client.newEvent("o", "t", Double.NaN));
    }
  }
}
