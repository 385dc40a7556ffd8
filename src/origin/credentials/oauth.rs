//! Requests for bearer tokens, as Google's and Microsoft's services take them.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request};
use serde_json::Value;

use crate::origin::fault::Fault;
use crate::origin::http::{self, Client};

pub(in crate::origin) struct Token {
    pub(in crate::origin) text: String,
    pub(in crate::origin) expires: Option<SystemTime>,
}

impl Token {
    /// Reads a token response, in which numbers may be quoted.
    pub(in crate::origin) fn parse(reply: &Value) -> Result<Self, Fault> {
        let seconds =
            |name: &str| reply[name].as_u64().or_else(|| reply[name].as_str()?.parse().ok()).map(Duration::from_secs);
        let text = reply["access_token"].as_str().or(reply["accessToken"].as_str());
        let expires = seconds("expires_on")
            .and_then(|time| UNIX_EPOCH.checked_add(time))
            .or_else(|| SystemTime::now().checked_add(seconds("expires_in")?))
            .or_else(|| Some(chrono::DateTime::parse_from_rfc3339(reply["expireTime"].as_str()?).ok()?.into()));
        Ok(Self { text: text.ok_or_else(|| Fault::invalid("the reply holds no token"))?.to_owned(), expires })
    }
}

pub(in crate::origin) async fn post_form(http: &Client, url: &str, form: &[(&str, &str)]) -> Result<Token, Fault> {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    fetch(http, post(url, "application/x-www-form-urlencoded", body)?, None).await
}

pub(in crate::origin) fn post(url: &str, kind: &'static str, body: String) -> Result<Request, Fault> {
    let mut request = Request::new(Method::POST, http::parse_url(url)?);
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    *request.body_mut() = Some(body.into());
    Ok(request)
}

pub(in crate::origin) async fn fetch(http: &Client, request: Request, limit: Option<Duration>) -> Result<Token, Fault> {
    Token::parse(&http.exchange(request, limit).await?.json().await?)
}

/// Whether the machine's own identity may be fetched for this endpoint unasked. An emulator has no use for it.
pub(in crate::origin) fn deserves_identity(endpoint: &str) -> bool {
    http::parse_url(endpoint).is_ok_and(|url| url.scheme() == "https" && !http::is_this_machine(&url))
}

/// The text of a small file that holds a secret.
pub(in crate::origin) fn read_secret(path: &Path) -> Result<String, Fault> {
    use std::io::Read;
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(1 << 20).read_to_string(&mut text));
    read.map_err(|error| Fault::invalid(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
