//! The settings of the portal and of the public port.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use http::HeaderValue;
use url::Url;

use super::{address, origin};

#[derive(Args)]
pub struct Portal {
    /// A second port, for the internet. It has the portal, and takes only tokens of the roles `owner` and `pull`
    #[arg(long, env = "HOOKLANE_PUBLIC_LISTEN", value_name = "ADDRESS", value_parser = address)]
    pub public_listen: Option<SocketAddr>,
    /// Where customers reach the portal's port, such as https://example.com/hooks [default: its own address]
    #[arg(long, env = "HOOKLANE_PUBLIC_URL", value_name = "URL", value_parser = public_url)]
    pub public_url: Option<Url>,
    /// The public port's certificate chain, in PEM [default: --tls-cert]
    #[arg(long, env = "HOOKLANE_PUBLIC_TLS_CERT", requires_all = ["public_tls_key", "public_listen"], value_name = "FILE")]
    pub public_tls_cert: Option<PathBuf>,
    /// The public port's private key, in PEM [default: --tls-key]
    #[arg(
        long,
        env = "HOOKLANE_PUBLIC_TLS_KEY",
        requires = "public_tls_cert",
        value_name = "FILE"
    )]
    pub public_tls_key: Option<PathBuf>,
    /// Connections that one client may have on the public port, beside 32 for each owner whose token it shows
    #[arg(long, env = "HOOKLANE_PUBLIC_CLIENT_CONNECTIONS", default_value_t = 100, value_name = "N",
        value_parser = clap::value_parser!(u16).range(1..))]
    pub public_client_connections: u16,
    /// An origin whose pages may show the portal in a frame, such as https://app.example.com
    #[arg(long, env = "HOOKLANE_PORTAL_ORIGIN", value_delimiter = ',', value_name = "ORIGIN", value_parser = origin)]
    pub portal_origin: Vec<HeaderValue>,
    /// The page of your application to which an expired link sends a customer
    #[arg(long, env = "HOOKLANE_PORTAL_RETURN_URL", value_name = "URL", value_parser = web_url)]
    pub portal_return_url: Option<Url>,
    /// The name in the portal's header and title
    #[arg(long, env = "HOOKLANE_PORTAL_NAME", default_value = "Webhooks", value_name = "TEXT")]
    pub portal_name: String,
    /// The portal's logo: an SVG, PNG, JPEG or WebP file
    #[arg(long, env = "HOOKLANE_PORTAL_LOGO", value_name = "FILE")]
    pub portal_logo: Option<PathBuf>,
    /// The colour of the portal's buttons and links
    #[arg(long, env = "HOOKLANE_PORTAL_ACCENT", default_value = "#4f46e5", value_name = "#RRGGBB", value_parser = colour)]
    pub portal_accent: [u8; 3],
    /// Whether the portal is light or dark
    #[arg(long, env = "HOOKLANE_PORTAL_THEME", default_value = "auto", value_name = "THEME")]
    pub portal_theme: Theme,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Theme {
    /// As the customer's system is
    Auto,
    Light,
    Dark,
}

impl Theme {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Light => "light",
            Self::Dark => "dark",
        }
    }
}

fn web_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("give a URL that starts with https:// or http://")
}

fn public_url(text: &str) -> Result<Url> {
    let url = web_url(text)?;
    let is_plain = url.as_str() == url.origin().ascii_serialization() + url.path();
    ensure!(is_plain, "it may have a path, but no user, query or fragment");
    Ok(url)
}

fn colour(text: &str) -> Result<[u8; 3]> {
    let digits = text.trim_start_matches('#');
    let digits: String =
        digits.chars().flat_map(|it| vec![it; if digits.len() == 3 { 2 } else { 1 }]).collect();
    hex::FromHex::from_hex(digits).ok().context("give a colour such as #4f46e5")
}
