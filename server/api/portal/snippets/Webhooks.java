import static java.nio.charset.StandardCharsets.UTF_8;

import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.Instant;
import java.util.Arrays;
import java.util.Base64;
import java.util.function.UnaryOperator;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

final class Webhooks {
  /** The body is the request's raw bytes, before any JSON parsing. */
  static boolean verify(String secret, UnaryOperator<String> header, byte[] body)
      throws GeneralSecurityException {
    String sent = header.apply("webhook-timestamp");
    String signatures = header.apply("webhook-signature");
    if (signatures == null || sent == null || !sent.matches("\\d{1,11}")
        || Math.abs(Instant.now().getEpochSecond() - Long.parseLong(sent)) > 300) {
      return false;
    }

    byte[] key = secret.startsWith("whsec_")
        ? Base64.getDecoder().decode(secret.substring(6)) : secret.getBytes(UTF_8);
    Mac mac = Mac.getInstance("HmacSHA256");
    mac.init(new SecretKeySpec(key, "HmacSHA256"));
    mac.update((header.apply("webhook-id") + "." + sent + ".").getBytes(UTF_8));
    byte[] expected = ("v1," + Base64.getEncoder().encodeToString(mac.doFinal(body))).getBytes(UTF_8);
    return Arrays.stream(signatures.split(" "))
        .anyMatch(given -> MessageDigest.isEqual(given.getBytes(UTF_8), expected));
  }
}
