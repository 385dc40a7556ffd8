//! The head of an HTTP reply, what its status means, and its body under the silence timeout.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::Response;
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;
use url::Url;

use crate::origin::fault::{Class, Fault};
use crate::origin::store::Pieces;
use crate::origin::{ErrorKind, xml};

/// Error documents are a few hundred bytes; reading this much keeps the connection for an HTML error page too.
const ERROR_BODY_LIMIT: usize = 64 * 1024;
/// A page of 1,000 keys of 1,024 bytes, each byte escaped, is under 7 MiB.
const LISTING_LIMIT: usize = 32 << 20;

pub(in crate::origin) struct Reply {
    response: Response,
    timeout: Duration,
}

/// A `Content-Range` header.
pub(super) struct ContentRange {
    pub(super) span: Range<u64>,
    pub(super) total: Option<u64>,
}

impl Reply {
    pub(super) fn new(response: Response, timeout: Duration) -> Self {
        Self { response, timeout }
    }

    pub(in crate::origin) fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub(in crate::origin) fn is_success(&self) -> bool {
        matches!(self.status(), 200 | 203 | 206)
    }

    pub(in crate::origin) fn url(&self) -> &Url {
        self.response.url()
    }

    pub(in crate::origin) fn header(&self, name: &str) -> Option<&str> {
        let value = std::str::from_utf8(self.response.headers().get(name)?.as_bytes()).ok()?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    pub(in crate::origin) fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    pub(in crate::origin) fn is_html(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.to_ascii_lowercase().contains("html"))
    }

    pub(in crate::origin) fn length(&self) -> Option<u64> {
        self.header("content-length").filter(|_| self.header("transfer-encoding").is_none())?.parse().ok()
    }

    pub(in crate::origin) fn is_encoded(&self) -> bool {
        self.header("content-encoding").is_some_and(|coding| !coding.eq_ignore_ascii_case("identity"))
    }

    pub(super) fn content_range(&self) -> Option<ContentRange> {
        let text = self.header("content-range")?.to_ascii_lowercase();
        let (span, total) = text.strip_prefix("bytes")?.trim_start_matches([' ', '=']).split_once('/')?;
        let (first, last) = span.split_once('-')?;
        let span = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
        let total = if total == "*" { None } else { Some(total.parse().ok()?) };
        (!span.is_empty() && total.is_none_or(|total| span.end <= total)).then_some(ContentRange { span, total })
    }

    /// The reply if it is a success, or else the fault that it stands for.
    pub(in crate::origin) async fn success(self) -> Result<Self, Fault> {
        if self.is_success() { Ok(self) } else { Err(self.fault().await) }
    }

    /// Succeeds if the reply shows a working server, whatever that thinks of the request.
    pub(in crate::origin) async fn alive(self) -> Result<(), Fault> {
        match self.class() {
            Class::Failing | Class::Throttled(_) => Err(self.fault().await),
            _ => {
                self.discard().await;
                Ok(())
            }
        }
    }

    /// Of the body, only the error's code is quoted: messages repeat signatures and tokens.
    pub(in crate::origin) async fn fault(self) -> Fault {
        let (status, mut class) = (self.response.status(), self.class());
        let named = self.header("x-ms-error-code").or(self.header("x-error-code")).map(str::to_owned);
        let code = error_code(&self.discard().await).or(named);
        let code = code.filter(|code| code.len() <= 64 && code.chars().all(|c| c.is_ascii_alphabetic() || c == '_'));
        let mut advice = None;
        match (status.as_u16(), code.as_deref()) {
            (400, Some("ExpiredToken" | "InvalidToken" | "TokenRefreshRequired")) => class = Class::Refused,
            (409, Some("PublicAccessNotPermitted")) => class = Class::Refused,
            (400, Some("RequestTimeout" | "IDPCommunicationError")) => class = Class::Failing,
            (400, Some("Throttling" | "ThrottlingException")) => class = Class::Throttled(None),
            (403, Some("RequestTimeTooSkewed")) => advice = Some("set this machine's clock"),
            (403, Some("InvalidObjectState")) => advice = Some("it is archived, so restore it first"),
            _ => {}
        }
        let mut cause = format!("the origin answered {} {}", status.as_u16(), status.canonical_reason().unwrap_or(""));
        cause.truncate(cause.trim_end().len());
        cause.extend(code.map(|code| format!(" ({code})")));
        if let Class::Throttled(Some(wait)) = class {
            cause += &format!(" and asked for a pause of {} s", wait.as_secs());
        }
        match advice {
            // Other credentials would not help.
            Some(advice) => Fault::new(Class::Final(ErrorKind::Denied), cause).advise(advice),
            None => Fault::new(class, cause),
        }
    }

    fn class(&self) -> Class {
        match self.status() {
            401 | 403 => Class::Refused,
            404 | 410 => Class::Final(ErrorKind::NotFound),
            429 => Class::Throttled(self.pause()),
            408 | 500 | 502..=504 | 506.. => self.pause().map_or(Class::Failing, |wait| Class::Throttled(Some(wait))),
            _ => Class::Final(ErrorKind::Invalid),
        }
    }

    /// From `Retry-After`, in seconds or as a date, or from the `t=` of the Hub's `RateLimit`.
    fn pause(&self) -> Option<Duration> {
        let seconds = |text: &str| text.trim().parse().ok().map(Duration::from_secs);
        let Some(text) = self.header("retry-after") else {
            let limit = self.header("ratelimit").filter(|_| self.status() == 429)?;
            return limit.split(';').find_map(|part| seconds(part.trim().strip_prefix("t=")?));
        };
        seconds(text).or_else(|| {
            let now = self.header("date").and_then(|date| httpdate::parse_http_date(date).ok());
            httpdate::parse_http_date(text).ok()?.duration_since(now.unwrap_or_else(SystemTime::now)).ok()
        })
    }

    /// Reads a short body that matters little, so that its connection can be used again.
    pub(in crate::origin) async fn discard(self) -> Vec<u8> {
        let wait = self.timeout.min(Duration::from_secs(1));
        let body = tokio::time::timeout(wait, self.bytes("reply", ERROR_BODY_LIMIT)).await;
        body.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// The body of a successful reply to a request for a page of a listing.
    pub(in crate::origin) async fn listing(self) -> Result<Vec<u8>, Fault> {
        self.success().await?.bytes("listing page", LISTING_LIMIT).await
    }

    pub(in crate::origin) async fn json<T: DeserializeOwned>(self) -> Result<T, Fault> {
        let garbled = |_| Fault::garbled("the reply is not the JSON that was expected; check the endpoint");
        serde_json::from_slice(&self.listing().await?).map_err(garbled)
    }

    pub(in crate::origin) async fn bytes(mut self, what: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        let too_long = || Fault::invalid(format!("the {what} is larger than the limit of {} MiB", limit >> 20));
        if self.response.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_long());
        }
        let mut body = Vec::new();
        while let Some(piece) = self.piece().await? {
            if body.len() + piece.len() > limit {
                return Err(too_long());
            }
            body.extend_from_slice(&piece);
        }
        Ok(body)
    }

    pub(in crate::origin) async fn piece(&mut self) -> Result<Option<Bytes>, Fault> {
        match tokio::time::timeout(self.timeout, self.response.chunk()).await {
            Ok(piece) => piece.map_err(super::transport_fault),
            Err(_) => Err(Fault::silent(self.timeout)),
        }
    }

    pub(super) fn pieces(self) -> Pieces {
        stream::try_unfold(self, |mut reply| async { Ok(reply.piece().await?.map(|piece| (piece, reply))) }).boxed()
    }
}

/// The code in an error document of S3, Azure, Google or OAuth.
fn error_code(body: &[u8]) -> Option<String> {
    let Ok(json) = serde_json::from_slice::<serde_json::Value>(body) else { return xml::error_code(body) };
    ["/error/errors/0/reason", "/error"].iter().find_map(|path| json.pointer(path)?.as_str()).map(str::to_owned)
}
