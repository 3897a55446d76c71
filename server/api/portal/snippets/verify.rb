require "openssl"

# `body` is the request's raw bytes, before any JSON parsing.
def verify(secret, headers, body)
  sent = headers["webhook-timestamp"]
  return false if (Time.now.to_i - sent.to_i).abs > 300

  key = secret.start_with?("whsec_") ? secret[6..].unpack1("m") : secret
  mac = OpenSSL::HMAC.digest("SHA256", key, "#{headers["webhook-id"]}.#{sent}.".b + body.b)
  expected = "v1,#{[mac].pack("m0")}"
  headers["webhook-signature"].to_s.split.any? { |given| OpenSSL.secure_compare(given, expected) }
end
