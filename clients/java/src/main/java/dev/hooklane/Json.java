package dev.hooklane;

import com.fasterxml.jackson.core.JsonGenerationException;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.util.JsonGeneratorDelegate;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.SerializationFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.datatype.jdk8.Jdk8Module;
import com.fasterxml.jackson.datatype.jsr310.JavaTimeModule;
import java.io.IOException;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;

/** Native values as JSON. */
final class Json {
  private Json() {}

  static ObjectMapper defaultMapper() {
    return JsonMapper.builder()
        .addModules(new Jdk8Module(), new JavaTimeModule())
        .disable(SerializationFeature.WRITE_DATES_AS_TIMESTAMPS)
        .disable(SerializationFeature.WRITE_DURATIONS_AS_TIMESTAMPS)
        .build();
  }

  static String encode(ObjectMapper mapper, Object data) {
    StringWriter text = new StringWriter();
    try (JsonGenerator generator = new Finite(mapper.createGenerator(text))) {
      mapper.writeValue(generator, data);
    } catch (IOException error) {
      throw new IllegalArgumentException("the data is not JSON: " + error.getMessage(), error);
    }
    // Protobuf would send a question mark in its place.
    if (!StandardCharsets.UTF_8.newEncoder().canEncode(text.getBuffer())) {
      throw new IllegalArgumentException("the data is not JSON: it holds half a surrogate pair");
    }
    return text.toString();
  }

  /** Refuses NaN and the infinities, which Jackson would write as strings. */
  private static final class Finite extends JsonGeneratorDelegate {
    Finite(JsonGenerator generator) {
      super(generator, false);
    }

    @Override
    public void writeNumber(double number) throws IOException {
      check(number);
      super.writeNumber(number);
    }

    @Override
    public void writeNumber(float number) throws IOException {
      check(number);
      super.writeNumber(number);
    }

    @Override
    public void writeArray(double[] numbers, int offset, int length) throws IOException {
      for (int at = offset; at < offset + length; at++) {
        check(numbers[at]);
      }
      super.writeArray(numbers, offset, length);
    }

    private void check(double number) throws JsonGenerationException {
      if (!Double.isFinite(number)) {
        throw new JsonGenerationException("it holds " + number, this);
      }
    }
  }
}
