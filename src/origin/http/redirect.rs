//! Redirects, followed by hand so that secrets stay with their host and signed targets can be used again.

use lru::LruCache;
use parking_lot::Mutex;
use reqwest::Method;
use reqwest::header::HeaderMap;
use url::Url;

use super::{Client, Reply};
use crate::origin::fault::Fault;

/// Real chains have two or three hops.
const HOPS: usize = 10;
/// More than are read at once; at 2 KiB for a signed URL, 8 MiB at most.
const TARGETS: usize = 4096;

impl Reply {
    /// Where the reply redirects to, if it does.
    pub(in crate::origin) fn location(&self) -> Result<Option<Url>, Fault> {
        if !matches!(self.status(), 301..=303 | 307 | 308) {
            return Ok(None);
        }
        let target = self.header("location").and_then(|location| self.url().join(location).ok());
        match target.filter(|target| matches!(target.scheme(), "http" | "https")) {
            None => Err(Fault::invalid("the origin redirects to something that is not a web address")),
            Some(target) if self.url().scheme() == "https" && target.scheme() == "http" => {
                Err(Fault::invalid("the origin redirects from HTTPS to plain HTTP"))
            }
            target => Ok(target),
        }
    }
}

/// A site, and the headers that only it may see.
#[derive(Clone, Copy)]
pub(in crate::origin) struct Site<'a> {
    pub(in crate::origin) http: &'a Client,
    pub(in crate::origin) home: &'a Url,
    pub(in crate::origin) private: &'a HeaderMap,
}

impl Site<'_> {
    pub(in crate::origin) async fn send(self, method: Method, url: Url, headers: HeaderMap) -> Result<Reply, Fault> {
        let mut all = if same_site(self.home, &url) { self.private.clone() } else { HeaderMap::new() };
        all.extend(headers);
        self.http.send(method, url, all).await
    }

    /// Follows redirects to the last reply, or to one whose target `stop` accepts.
    pub(in crate::origin) async fn follow(
        self,
        method: Method,
        mut url: Url,
        headers: HeaderMap,
        stop: impl Fn(&Url) -> bool,
    ) -> Result<Reply, Fault> {
        for _ in 0..=HOPS {
            let reply = self.send(method.clone(), url, headers.clone()).await?;
            match reply.location()? {
                Some(target) if !stop(&target) => url = target,
                _ => return Ok(reply),
            }
            reply.discard().await;
        }
        Err(Fault::invalid(format!("the origin redirects more than {HOPS} times")))
    }
}

/// The same scheme, host and port, or that host's move from HTTP to HTTPS on the usual ports.
fn same_site(home: &Url, url: &Url) -> bool {
    let upgraded = url.scheme() == "https" && home.port().is_none();
    home.host() == url.host() && home.port() == url.port() && (home.scheme() == url.scheme() || upgraded)
}

/// Where keys were last redirected to, which saves a round trip on each read.
pub(in crate::origin) struct Targets(Mutex<LruCache<String, Url>>);

impl Targets {
    pub(in crate::origin) fn new() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }

    pub(in crate::origin) fn keep(&self, key: &str, target: &Url) {
        let mut targets = self.0.lock();
        targets.put(key.to_owned(), target.clone());
        if targets.len() > TARGETS {
            targets.pop_lru();
        }
    }

    pub(in crate::origin) fn forget(&self, key: &str) {
        self.0.lock().pop(key);
    }

    /// Asks the key's kept target. `None` means that there is none, or that it has expired and is now forgotten.
    pub(in crate::origin) async fn get(
        &self,
        site: Site<'_>,
        key: &str,
        headers: &HeaderMap,
    ) -> Result<Option<Reply>, Fault> {
        let Some(target) = self.0.lock().get(key).cloned() else { return Ok(None) };
        let reply = site.send(Method::GET, target, headers.clone()).await.inspect_err(|_| self.forget(key))?;
        if reply.is_success() {
            return Ok(Some(reply));
        }
        self.forget(key);
        // Services report an expired signature as 400, 401, 403, 404 or 410.
        if matches!(reply.status(), 429 | 500..) {
            return Ok(Some(reply));
        }
        reply.discard().await;
        Ok(None)
    }
}
