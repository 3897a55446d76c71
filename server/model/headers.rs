//! The headers that an endpoint adds to its requests.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};

use super::invalid::{self, Invalid, quoted};

const MOST_HEADERS: usize = 32;
const TOTAL_BYTES: usize = 16 * 1024;

/// Headers that Hooklane or the HTTP connection sets, beside every `webhook-*`.
const RESERVED: [&str; 14] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "traceparent",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Names as the user spelled them, with their values.
pub type Headers = BTreeMap<String, String>;

/// Refuses a name that is malformed or reserved, or that comes twice in any case.
pub fn check_names<'a>(field: &str, names: impl Iterator<Item = &'a str>) -> Result<(), Invalid> {
    let mut seen = Vec::new();
    for name in names {
        let wrong = |problem| Err(Invalid::new(field, format!("{} {problem}", quoted(name))));
        let Ok(parsed) = HeaderName::try_from(name) else { return wrong("is no header name") };
        if RESERVED.contains(&parsed.as_str()) || parsed.as_str().starts_with("webhook-") {
            return wrong("is set by Hooklane and cannot be changed");
        } else if seen.contains(&parsed) {
            return wrong("is given twice; header names ignore case");
        }
        seen.push(parsed);
    }
    Ok(())
}

/// Checks new headers, and fills each empty value from `stored`.
pub fn merge(given: Headers, stored: &Headers) -> Result<Headers, Invalid> {
    invalid::count("headers", given.len(), MOST_HEADERS)?;
    check_names("headers", given.keys().map(String::as_str))?;

    let mut headers = Headers::new();
    for (name, value) in given {
        let wrong = |problem| Invalid::new("headers", format!("{} {problem}", quoted(&name)));
        let kept = stored.iter().find(|(stored, _)| stored.eq_ignore_ascii_case(&name));
        let value = match (value.trim_matches([' ', '\t']), kept) {
            ("", Some((_, kept))) => kept,
            ("", None) => {
                return Err(wrong(
                    "needs a value; a stored one is kept only while the URL's origin stays the same",
                ));
            }
            (value, _) => value,
        };
        HeaderValue::try_from(value)
            .map_err(|_| wrong("has a line break or another control character in its value"))?;
        headers.insert(name, value.to_owned());
    }

    let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    if bytes > TOTAL_BYTES {
        let problem = format!("take {bytes} bytes; at most {TOTAL_BYTES} are allowed");
        return Err(Invalid::new("headers", problem));
    }
    Ok(headers)
}

/// Adds a URL's credentials, which take the place of a stored `authorization` but not of a new one.
pub fn add_basic_auth(headers: &mut Headers, value: String) -> Result<(), Invalid> {
    headers.retain(|name, value| !(name.eq_ignore_ascii_case("authorization") && value.is_empty()));
    if headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
        let problem = "holds credentials, and so does the `authorization` header; give only one";
        return Err(Invalid::new("url", problem));
    }
    headers.insert("authorization".into(), value);
    Ok(())
}
