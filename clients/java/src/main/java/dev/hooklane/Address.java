package dev.hooklane;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A server's address. The host of an IPv6 address has its brackets. */
record Address(boolean tls, String host, int port) {
  // java.net.URI finds no host in a name with an underscore, as containers often have.
  private static final Pattern FORM =
      Pattern.compile(
          "(?:(?<scheme>https?)://)?(?:[^/?#]*@)?(?<host>[\\w.-]+|\\[[0-9a-f:.]+])"
              + "(?::(?<port>\\d{1,5}))?(?:[/?#].*)?");
  private static final Pattern LOOPBACK_V4 =
      Pattern.compile("127(\\.(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)){3}");

  /** A bare address means https unless its host is loopback. */
  static Address parse(String server) {
    Matcher parts = FORM.matcher(server.strip().toLowerCase(Locale.ROOT));
    if (!parts.matches()) {
      throw refusal(server);
    }
    String scheme = parts.group("scheme");
    String host = parts.group("host");
    boolean tls = scheme == null ? !isLoopback(host) : scheme.equals("https");
    String given = parts.group("port");
    int port = given != null ? Integer.parseInt(given) : tls ? 443 : 80;
    if (port > 65535) {
      throw refusal(server);
    }
    return new Address(tls, host, port);
  }

  String authority() {
    return host + ":" + port;
  }

  private static boolean isLoopback(String host) {
    if (!host.startsWith("[")) {
      return LOOPBACK_V4.matcher(host).matches()
          || host.equals("localhost")
          || host.endsWith(".localhost");
    }
    try {
      // An address in brackets is parsed, and never looked up.
      return InetAddress.getByName(host).equals(InetAddress.getByName("[::1]"));
    } catch (UnknownHostException malformed) {
      throw refusal(host);
    }
  }

  private static IllegalArgumentException refusal(String server) {
    return new IllegalArgumentException(
        "\"" + server + "\" is not http://HOST:PORT, https://HOST:PORT or HOST:PORT");
  }
}
