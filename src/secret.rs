//! Signing secrets, and the signatures they make.

use std::{fmt, str::FromStr};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const PREFIX: &str = "whsec_";

/// Writes padding, and reads text that has lost it.
pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// The key that a sender and a receiver share.
///
/// It parses from `whsec_` followed by base64, or from any other text, whose UTF-8 bytes are then
/// the key. `Debug` does not show it.
#[derive(Clone)]
pub struct Secret {
    text: String,
    mac: Hmac<Sha256>,
}

/// Why a secret could not be read or made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SecretError {
    /// There is no key in it.
    #[error("the secret is empty; give `whsec_` followed by base64, or any other text")]
    Empty,
    /// It starts with `whsec_`, and the rest does not decode.
    #[error("the text after `whsec_` is not base64 (A-Z, a-z, 0-9, +, / and =)")]
    NotBase64,
    /// The operating system gave no random bytes.
    #[error("the system's random source failed: {0}")]
    Random(String),
}

impl Secret {
    /// Makes a secret from 32 random bytes.
    pub fn generate() -> Result<Self, SecretError> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| SecretError::Random(error.to_string()))?;
        format!("{PREFIX}{}", BASE64.encode(key)).parse()
    }

    /// The text that this secret was parsed from, to store or to hand to a receiver.
    pub fn expose(&self) -> &str {
        &self.text
    }

    /// The `webhook-signature` value for a message: `v1,` and the MAC of `id.timestamp.body`.
    pub fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let mut signature = String::from("v1,");
        BASE64.encode_string(self.digest(id, timestamp, body), &mut signature);
        signature
    }

    pub(crate) fn digest(&self, id: &str, timestamp: i64, body: &[u8]) -> [u8; 32] {
        let mac = self.mac.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        mac.finalize().into_bytes().into()
    }
}

impl FromStr for Secret {
    type Err = SecretError;

    fn from_str(text: &str) -> Result<Self, SecretError> {
        let key = match text.strip_prefix(PREFIX) {
            Some(encoded) => BASE64.decode(encoded.trim()).map_err(|_| SecretError::NotBase64)?,
            None => text.as_bytes().to_vec(),
        };
        match Hmac::new_from_slice(&key) {
            Ok(mac) if !key.is_empty() => {
                let text = if text.starts_with(PREFIX) { text.trim_end() } else { text };
                Ok(Self { text: text.to_owned(), mac })
            }
            _ => Err(SecretError::Empty),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signature(secret: &str) -> String {
        let secret: Secret = secret.parse().unwrap();
        secret.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, br#"{"test": 2432232314}"#)
    }

    #[test]
    fn the_specifications_vector_holds() {
        assert_eq!(
            signature("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }

    #[test]
    fn every_spelling_of_a_key_signs_alike() {
        for spelling in ["whsec_aGVsbG8=", "whsec_aGVsbG8", "whsec_aGVsbG8=\r\n"] {
            assert_eq!(signature(spelling), signature("hello"), "{spelling:?}");
        }
    }

    #[test]
    fn secrets_without_a_key_are_refused() {
        assert_eq!("".parse::<Secret>().unwrap_err(), SecretError::Empty);
        assert_eq!("whsec_".parse::<Secret>().unwrap_err(), SecretError::Empty);
        assert_eq!("whsec_!!!".parse::<Secret>().unwrap_err(), SecretError::NotBase64);
    }

    #[test]
    fn a_new_secret_is_32_padded_bytes_and_stays_out_of_debug_output() {
        let secret = Secret::generate().unwrap();
        let encoded = secret.expose().strip_prefix(PREFIX).unwrap();
        assert_eq!((encoded.len(), BASE64.decode(encoded).unwrap().len()), (44, 32));
        assert_ne!(secret.expose(), Secret::generate().unwrap().expose());
        assert!(!format!("{secret:?}").contains(encoded));
    }
}
