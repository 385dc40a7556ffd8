//! S3 and compatible stores. `object_store` signs the requests; they are sent from here, because its own client hides
//! a listing's status and folder markers, and fails a whole page on one odd key.

mod listing;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use parking_lot::RwLock;
use reqwest::Method;
use reqwest::header::HeaderMap;
use url::Url;

use super::fault::{Class, Fault};
use super::http::{self, Client, Downloads, Reply, Server};
use super::options::{parse_endpoint, variable};
use super::store::{Query, Store, Traits, Transfer};
use super::{Entry, Error, Object, Options, Page};

pub(super) struct S3 {
    bucket: String,
    /// `None` for AWS itself.
    endpoint: Option<String>,
    /// A guess until the store corrects it.
    region: RwLock<Arc<str>>,
    scope: String,
    credential: Option<AwsCredential>,
    requester_pays: bool,
    http: Arc<Client>,
    downloads: Downloads,
}

impl S3 {
    pub(super) async fn new(bucket: &str, options: &Options, http: Arc<Client>) -> Result<Self, Error> {
        let endpoint = options.endpoint_or(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
        let endpoint = endpoint.as_deref().map(parse_endpoint).transpose()?;
        let region = options.region.clone().or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        if !is_region(&region) {
            return Err(Error::invalid(format!("'{region}' is not a region; write it like eu-west-1")));
        }
        let keys = variable(&["AWS_ACCESS_KEY_ID"]).zip(variable(&["AWS_SECRET_ACCESS_KEY"]));
        let credential = keys.filter(|_| !options.anonymous).map(|(key_id, secret_key)| AwsCredential {
            key_id,
            secret_key,
            token: variable(&["AWS_SESSION_TOKEN"]),
        });
        Ok(Self {
            scope: format!("s3:{}/{bucket}", endpoint.as_deref().unwrap_or(domain(&region))),
            bucket: bucket.to_owned(),
            endpoint,
            region: RwLock::new(region.into()),
            credential,
            requester_pays: options.requester_pays,
            http,
            downloads: Downloads::new(Server::ObjectStore),
        })
    }

    /// The bucket's URL. A name with dots cannot be part of the host, since the certificate would not cover it.
    fn base(&self, region: &str) -> String {
        let (bucket, domain) = (&self.bucket, domain(region));
        let fits_host = bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        match &self.endpoint {
            Some(endpoint) => format!("{endpoint}/{bucket}"),
            None if fits_host => format!("https://{bucket}.s3.{region}.{domain}"),
            None => format!("https://s3.{region}.{domain}/{bucket}"),
        }
    }

    /// Sends a request, and once more if the reply names another region as the bucket's.
    async fn send(
        &self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
        headers: HeaderMap,
    ) -> Result<Reply, Fault> {
        let mut region = Arc::clone(&self.region.read());
        let mut moved = false;
        loop {
            let url = http::locate(&self.base(&region), key, query)?;
            let signed = self.sign(&method, &url, self.http.with_custom(headers.clone()), &region)?;
            let reply = self.http.send(method.clone(), url, signed).await?;
            match reply.header("x-amz-bucket-region").filter(|_| matches!(reply.status(), 301 | 307 | 400 | 403)) {
                Some(named) if !moved && named != &*region && is_region(named) => region = named.into(),
                _ => return Ok(reply),
            }
            moved = true;
            *self.region.write() = Arc::clone(&region);
            reply.discard().await;
        }
    }

    fn sign(&self, method: &Method, url: &Url, headers: HeaderMap, region: &str) -> Result<HeaderMap, Fault> {
        let Some(credential) = &self.credential else { return Ok(headers) };
        // The signer panics on text that a header cannot hold.
        http::secret(&credential.key_id)?;
        credential.token.as_deref().map(http::secret).transpose()?;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = method.clone();
        *request.uri_mut() = url.as_str().parse().map_err(|_| Fault::invalid("it has no valid URL"))?;
        // Proxies may rewrite ranges and conditions, so only Amazon's own headers are signed, as they must be.
        let amazon =
            headers.iter().filter(|(name, value)| name.as_str().starts_with("x-amz-") && value.to_str().is_ok());
        request.headers_mut().extend(amazon.map(|(name, value)| (name.clone(), value.clone())));
        AwsAuthorizer::new(credential, "s3", region)
            .with_request_payer(self.requester_pays)
            .try_authorize(&mut request, None)
            .map_err(|_| Fault::invalid("the request cannot be signed"))?;
        let mut headers = headers;
        headers.extend(request.into_parts().0.headers);
        Ok(headers)
    }

    async fn fetch(&self, key: &str, headers: HeaderMap) -> Result<Reply, Fault> {
        self.send(Method::GET, key, &[], headers).await
    }

    fn advise(&self, fault: Fault) -> Fault {
        match (fault.class, &self.credential) {
            (Class::Refused, None) => fault.advise("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
            (Class::Refused, Some(_)) => fault.advise("check the credentials, or try --anonymous for a public bucket"),
            _ => fault,
        }
    }
}

#[async_trait]
impl Store for S3 {
    fn scope(&self) -> &str {
        &self.scope
    }

    fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    fn traits(&self) -> Traits {
        Traits::OBJECT_STORE
    }

    async fn stat(&self, key: &str) -> Result<Entry, Fault> {
        if key.is_empty() {
            return Err(Fault::not_found("a bucket is not a file"));
        }
        let head = self.send(Method::HEAD, key, &[], HeaderMap::new()).await?;
        if let Some(object) = Downloads::describe(&head) {
            return Ok(Entry::File(Some(object)));
        }
        if matches!(head.status(), 404 | 429 | 500 | 502..) {
            return Err(head.fault().await);
        }
        // Only a reply with a body says why it refuses.
        let probe = self.fetch(key, Downloads::probe_headers()).await?;
        let object = self.downloads.stat(probe, |headers| self.fetch(key, headers)).await;
        object.map(|object| Entry::File(Some(object))).map_err(|fault| self.advise(fault))
    }

    async fn list(&self, query: Query<'_>) -> Result<Page, Fault> {
        let limit = query.limit.to_string();
        let reply = self.send(Method::GET, "", &listing::parameters(query, &limit), HeaderMap::new()).await?;
        if reply.status() == 404 {
            return Err(reply.fault().await.advise("there is no such bucket, so check its name and the endpoint"));
        }
        listing::parse(&reply.listing().await.map_err(|fault| self.advise(fault))?, query)
    }

    async fn get(&self, key: &str, object: &Object, range: Range<u64>) -> Result<Transfer, Fault> {
        self.downloads.get(object, range, |headers| self.fetch(key, headers)).await.map_err(|fault| self.advise(fault))
    }

    async fn ping(&self, key: &str) -> Result<(), Fault> {
        self.send(Method::HEAD, key, &[], HeaderMap::new()).await?.alive().await
    }
}

/// A region becomes part of a host name, so one that an origin names must not be able to change the domain.
fn is_region(name: &str) -> bool {
    (1..=63).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

fn domain(region: &str) -> &'static str {
    if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" }
}
