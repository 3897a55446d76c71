//! What is the same for every customer: the empty page, its script, its style and its headers.

use std::{fs, sync::Arc};

use anyhow::Context;
use askama::Template;
use axum::{
    Router,
    body::Bytes,
    extract::Path,
    middleware::map_response,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use sha2::{Digest, Sha256};

use super::{ROOT, viewer::html};
use crate::config::{Portal, Theme};

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("base.css", CSS, include_str!("assets/base.css")),
    ("screens.css", CSS, include_str!("assets/screens.css")),
    ("main.js", SCRIPT, include_str!("assets/main.js")),
    ("controls.js", SCRIPT, include_str!("assets/controls.js")),
    ("forms.js", SCRIPT, include_str!("assets/forms.js")),
    ("morph.js", SCRIPT, include_str!("assets/morph.js")),
    ("page.js", SCRIPT, include_str!("assets/page.js")),
    ("screen.js", SCRIPT, include_str!("assets/screen.js")),
    ("session.js", SCRIPT, include_str!("assets/session.js")),
];
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'self'; form-action 'none'; frame-ancestors";
const LOGO_BYTES: u64 = 1 << 20;

pub struct Shell {
    name: String,
    theme: Theme,
    return_url: String,
    policy: HeaderValue,
    assets: Vec<Asset>,
}

struct Asset {
    name: &'static str,
    media: &'static str,
    bytes: Bytes,
    tag: String,
}

#[derive(Template)]
#[template(path = "shell.html")]
struct Page<'a> {
    shell: &'a Shell,
    /// The way up to the portal's root. It is relative, so it holds under any path prefix.
    base: String,
}

impl Shell {
    pub fn new(settings: &Portal) -> anyhow::Result<Self> {
        let logo = match &settings.portal_logo {
            Some(path) => {
                logo(path).with_context(|| format!("--portal-logo {}", path.display()))?
            }
            None => Asset::new("logo", "image/svg+xml", default_logo(settings.portal_accent)),
        };
        let files = FILES.map(|(name, media, text)| Asset::new(name, media, text));
        let accent = Asset::new("accent.css", CSS, accent_style(settings.portal_accent));
        let origins: Vec<&str> = settings.portal_origin.iter().flat_map(|it| it.to_str()).collect();
        let ancestors = if origins.is_empty() { "'none'".into() } else { origins.join(" ") };
        Ok(Self {
            name: settings.portal_name.clone(),
            theme: settings.portal_theme,
            return_url: settings.portal_return_url.clone().map(Into::into).unwrap_or_default(),
            policy: format!("{POLICY} {ancestors}").try_into()?,
            assets: files.into_iter().chain([logo, accent]).collect(),
        })
    }

    /// Adds the page and the assets to the screens, and the headers to all of them.
    pub(super) fn around(self: Arc<Self>, screens: Router) -> Router {
        let (for_assets, for_page) = (self.clone(), self.clone());
        let asset = async move |Path(name): Path<String>, headers: HeaderMap| {
            let found = for_assets.assets.iter().find(|it| it.name == name);
            found.map(|it| it.response(&headers)).ok_or(StatusCode::NOT_FOUND)
        };
        let page = async move |uri: Uri| {
            let depth = uri.path().matches('/').count().saturating_sub(2);
            html(Page { shell: &for_page, base: format!("./{}", "../".repeat(depth)) })
        };
        screens
            .route(ROOT, get(Redirect::temporary("portal/")))
            .route("/portal/assets/{name}", get(asset))
            .fallback(get(page))
            .layer(map_response(move |response| std::future::ready(self.protect(response))))
    }

    fn protect(&self, mut response: Response) -> Response {
        let headers = response.headers_mut();
        headers.entry(header::CONTENT_SECURITY_POLICY).or_insert(self.policy.clone());
        for (name, value) in [
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ] {
            headers.entry(name).or_insert(HeaderValue::from_static(value));
        }
        response
    }
}

impl Asset {
    fn new(name: &'static str, media: &'static str, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        let tag = format!("\"{}\"", hex::encode(&Sha256::digest(&bytes)[..8]));
        Self { name, media, bytes, tag }
    }

    fn response(&self, request: &HeaderMap) -> Response {
        let headers = [
            (header::CONTENT_TYPE, self.media),
            (header::ETAG, &self.tag),
            (header::CACHE_CONTROL, "no-cache"),
            // An SVG logo that is opened by itself must run no script beside the token.
            (
                header::CONTENT_SECURITY_POLICY,
                "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox",
            ),
        ];
        match request.get(header::IF_NONE_MATCH).is_some_and(|tag| *tag == self.tag) {
            true => (StatusCode::NOT_MODIFIED, headers).into_response(),
            false => (headers, self.bytes.clone()).into_response(),
        }
    }
}

fn logo(path: &std::path::Path) -> anyhow::Result<Asset> {
    let media = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        Some("jpg" | "jpeg") => "image/jpeg",
        Some("webp") => "image/webp",
        _ => anyhow::bail!("its name must end in .svg, .png, .jpg or .webp"),
    };
    anyhow::ensure!(fs::metadata(path)?.len() <= LOGO_BYTES, "it is over 1 MiB");
    Ok(Asset::new("logo", media, fs::read(path)?))
}

fn default_logo(accent: [u8; 3]) -> String {
    include_str!("assets/logo.svg")
        .replace("ACCENT", &format!("#{}", hex::encode(accent)))
        .replace("INK", ink_on(accent))
}

fn accent_style(accent: [u8; 3]) -> String {
    format!(":root {{ --accent: #{}; --on-accent: {}; }}\n", hex::encode(accent), ink_on(accent))
}

/// Black or white, whichever has more contrast by WCAG's measure. That is always over 4.5 to 1.
fn ink_on(colour: [u8; 3]) -> &'static str {
    let [red, green, blue] = colour.map(|part| match f64::from(part) / 255.0 {
        part @ ..=0.04045 => part / 12.92,
        part => ((part + 0.055) / 1.055).powf(2.4),
    });
    if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 { "#000" } else { "#fff" }
}
