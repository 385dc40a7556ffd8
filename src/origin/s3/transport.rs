//! Lets `aws-config` reach STS, SSO and the metadata services through our client, with its proxies and authorities.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use parking_lot::Mutex;

use crate::origin::fault::{Class, Fault};
use crate::origin::http::Client;

#[derive(Clone)]
pub(super) struct Transport {
    http: Arc<Client>,
    limit: Option<Duration>,
    /// Speak IMDSv1, which the SDK does not: it is handed a made-up session token, and that is never sent.
    tokenless: bool,
    /// How the latest request failed. The SDK's errors hide an outage among refusals, and quote replies in full.
    fault: Arc<Mutex<Option<Fault>>>,
}

impl Transport {
    pub(super) fn new(http: Arc<Client>) -> Self {
        Self { http, limit: None, tokenless: false, fault: Arc::default() }
    }

    pub(super) fn tokenless(&self) -> Self {
        Self { tokenless: true, ..self.clone() }
    }

    pub(super) fn take_fault(&self) -> Option<Fault> {
        self.fault.lock().take()
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Fault> {
        let unfit = || Fault::invalid("the request or its reply is not valid HTTP");
        let mut request = request.try_into_http1x().map_err(|_| unfit())?;
        if self.tokenless && request.headers_mut().remove("x-aws-ec2-metadata-token").is_none() {
            let token = http::Response::builder().header("x-aws-ec2-metadata-token-ttl-seconds", "21600");
            return token.body(SdkBody::from("none")).map_err(|_| unfit())?.try_into().map_err(|_| unfit());
        }
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
        let reply = self.http.exchange(request.try_into().map_err(|_| unfit())?, self.limit).await?;
        let mut response = http::Response::new(SdkBody::empty());
        *response.status_mut() = reply.status().try_into().map_err(|_| unfit())?;
        *response.headers_mut() = reply.headers().clone();
        if reply.is_success() {
            *self.fault.lock() = None;
            *response.body_mut() = reply.bytes("credential", 1 << 20).await?.into();
        } else {
            let fault = reply.fault().await;
            *self.fault.lock() = Some(fault);
        }
        response.try_into().map_err(|_| Fault::new(Class::Garbled, unfit().cause))
    }
}

impl HttpClient for Transport {
    fn http_connector(&self, settings: &HttpConnectorSettings, _: &RuntimeComponents) -> SharedHttpConnector {
        SharedHttpConnector::new(Self { limit: settings.read_timeout(), ..self.clone() })
    }
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let transport = self.clone();
        HttpConnectorFuture::new(async move {
            transport.send(request).await.map_err(|fault| {
                let error = ConnectorError::io(fault.cause.clone().into());
                *transport.fault.lock() = Some(fault);
                error
            })
        })
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}
