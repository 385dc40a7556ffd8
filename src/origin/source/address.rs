//! A web URL, split into what names the file and what only grants access to it.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::origin::Error;
use crate::origin::http::encode_path;

/// Parameters that sign a URL: S3 (both versions), Google, CloudFront, Alibaba, Tencent, Swift, Akamai, plain tokens.
const SIGNING_PREFIXES: &[&str] = &["x-amz-", "x-goog-", "x-oss-", "q-sign", "temp_url_"];
const SIGNING: &str = "signature expires awsaccesskeyid googleaccessid ossaccesskeyid security-token policy \
    key-pair-id keyname q-ak q-key-time q-header-list q-url-param-list __token__ hdnts sig token access_token \
    private_token auth_token authorization api_key apikey api-key password secret jwt hmac";
/// The rest of an Azure SAS. The names are too short to mean that unless `sig` is there too.
const SAS: &str =
    "sv ss srt sp se st spr sip si sr sdd ses skoid sktid skt ske sks skv saoid suoid scid skdutid sduoid";

#[derive(Clone)]
pub(in crate::origin) struct Address {
    /// As given, less the user, the password and the fragment.
    url: Url,
    /// `user:password`, decoded.
    login: Option<Vec<u8>>,
    /// The query less its signature, with the question mark, or empty.
    public_query: String,
    /// The path, decoded, with no slash at either end.
    root: String,
}

impl Address {
    pub(in crate::origin) fn parse(text: &str) -> Result<Self, Error> {
        let mut url =
            Url::parse(text).map_err(|why| Error::invalid(format!("the source is not a valid URL: {why}")))?;
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| percent_decode_str(&format!("{}:{}", url.username(), url.password().unwrap_or(""))).collect());
        // These fail only for a URL without a host, which has no user either.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let root = super::decode(url.path())?.trim_matches('/').to_owned();
        Ok(Self { public_query: public_query(url.query().unwrap_or("")), url, login, root })
    }

    pub(in crate::origin) fn home(&self) -> &Url {
        &self.url
    }

    pub(in crate::origin) fn login(&self) -> Option<&[u8]> {
        self.login.as_deref()
    }

    pub(super) fn path(&self) -> &str {
        self.url.path()
    }

    pub(in crate::origin) fn scope(&self) -> String {
        format!("{}{}", &self.url[..Position::BeforePath], self.public_query)
    }

    pub(in crate::origin) fn public_url(&self, key: &str) -> String {
        self.without_query(key) + &self.public_query
    }

    pub(in crate::origin) fn signed_url(&self, key: &str) -> String {
        self.without_query(key) + &self.url[Position::AfterPath..]
    }

    /// The source's own path keeps the user's spelling, since a signature covers it and `%2F` is not a slash.
    fn without_query(&self, key: &str) -> String {
        match key.strip_prefix(&self.root).filter(|below| below.is_empty() || below.starts_with('/')) {
            Some(below) if !self.root.is_empty() => {
                format!("{}{}", self.url[..Position::AfterPath].trim_end_matches('/'), encode_path(below))
            }
            _ => format!("{}/{}", &self.url[..Position::BeforePath], encode_path(key)),
        }
    }
}

pub(super) fn has_signature(query: &str) -> bool {
    let mut names = query.split('&').filter_map(|pair| pair.split_once('=')).map(|(name, _)| name.to_lowercase());
    names.any(|name| name == "sig" || name.ends_with("signature"))
}

/// A query less its signature, with the question mark, or empty.
pub(super) fn public_query(query: &str) -> String {
    let name = |pair: &str| percent_decode_str(pair.split('=').next().unwrap_or("")).decode_utf8_lossy().to_lowercase();
    let among = |names: &str, name: &str| names.split(' ').any(|known| known == name);
    let has_sas = query.split('&').any(|pair| name(pair) == "sig");
    let signs = |name: &str| {
        SIGNING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || among(SIGNING, name)
            || (has_sas && among(SAS, name))
    };
    let kept: Vec<_> = query.split('&').filter(|pair| !pair.is_empty() && !signs(&name(pair))).collect();
    if kept.is_empty() { String::new() } else { format!("?{}", kept.join("&")) }
}
